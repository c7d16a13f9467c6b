import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The job of examples/ledger, on a cached RocksDB store. */
public final class Ledger implements FixedKeyProcessor<String, Ledger.Payment, Ledger.Balance> {
    public record Payment(String id, long cents) {}

    public record Account(long seq, long cents) {}

    public record Balance(String id, long seq, long cents) {}

    private static final Account EMPTY = new Account(0, 0);

    private FixedKeyProcessorContext<String, Balance> context;
    private KeyValueStore<String, Account> accounts;

    static Topology topology(Properties settings) {
        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(Stores
            .keyValueStoreBuilder(Stores.persistentKeyValueStore("accounts"), Serdes.String(), Jobs.json(Account.class))
            .withCachingEnabled());
        builder.stream(settings.getProperty("input"), Consumed.with(Serdes.String(), Jobs.json(Payment.class)))
            .processValues(Ledger::new, "accounts")
            .to(settings.getProperty("output"), Produced.with(Serdes.String(), Jobs.json(Balance.class)));
        return builder.build();
    }

    @Override
    public void init(FixedKeyProcessorContext<String, Balance> context) {
        this.context = context;
        accounts = context.getStateStore("accounts");
    }

    @Override
    public void process(FixedKeyRecord<String, Payment> payment) {
        Account stored = accounts.get(payment.key());
        Account before = stored == null ? EMPTY : stored;
        Account after = new Account(before.seq() + 1, Math.addExact(before.cents(), payment.value().cents()));
        accounts.put(payment.key(), after);
        context.forward(payment.withValue(new Balance(payment.value().id(), after.seq(), after.cents())));
    }
}
