import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import peers.Json;

/** The job of examples/ledger. */
public final class Ledger {
    public record Payment(String id, long cents) {}

    public record Balance(String id, long seq, long cents) {}

    private static final Json<Payment> PAYMENT = new Json<>(Payment.class);
    private static final Json<Balance> BALANCE = new Json<>(Balance.class);

    /** A payment, and later its balance. */
    public static final class Entry {
        public String account, id;
        public long seq, cents;
        public double risk;

        Jobs.Output output(byte[] value) { return new Jobs.Output(account.getBytes(StandardCharsets.UTF_8), value); }
    }

    static void declare(Jobs job) {
        job.write(pay(payments(job)).map(entry -> entry.output(BALANCE.write(new Balance(entry.id, entry.seq, entry.cents)))));
    }

    static DataStream<Entry> payments(Jobs job) {
        return job.env.fromSource(job.<Entry>source().setDeserializer(new Read()).build(), WatermarkStrategy.noWatermarks(), "payments");
    }

    static DataStream<Entry> pay(DataStream<Entry> payments) { return payments.keyBy(entry -> entry.account).map(new Pay()); }

    static final class Read implements KafkaRecordDeserializationSchema<Entry> {
        @Override public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Entry> out) {
            Payment payment = PAYMENT.read(record.value());
            Entry entry = new Entry();
            entry.account = new String(record.key(), StandardCharsets.UTF_8);
            entry.id = payment.id;
            entry.cents = payment.cents;
            out.collect(entry);
        }

        @Override public TypeInformation<Entry> getProducedType() { return TypeInformation.of(Entry.class); }
    }

    static final class Pay extends RichMapFunction<Entry, Entry> {
        private transient ValueState<long[]> account;

        @Override public void open(OpenContext context) { account = getRuntimeContext().getState(new ValueStateDescriptor<>("accounts", long[].class)); }

        @Override public Entry map(Entry entry) throws IOException {
            long[] before = account.value();
            entry.seq = before == null ? 1 : before[0] + 1;
            entry.cents = Math.addExact(entry.cents, before == null ? 0 : before[1]);
            account.update(new long[] {entry.seq, entry.cents});
            return entry;
        }
    }
}
