import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.KafkaSourceBuilder;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs a job on Flink, in one process. Usage: Jobs ledger|screening|nexmark NAME=VALUE..., where a later setting replaces an earlier one. */
public final class Jobs {
    final Map<String, String> settings = new HashMap<>();
    final StreamExecutionEnvironment env;

    public static void main(String[] args) throws Exception {
        Jobs job = new Jobs(List.of(args).subList(1, args.length));
        switch (args[0]) {
            case "ledger" -> Ledger.declare(job);
            case "screening" -> Screening.declare(job);
            case "nexmark" -> Nexmark.declare(job);
            default -> throw new IllegalArgumentException("no job is called " + args[0]);
        }
        job.env.execute();
        Thread.currentThread().join(); // A job whose input ends stays, so that its peak memory can be read.
    }

    private Jobs(List<String> args) {
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        for (String host : List.of("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")) settings.put(host, "127.0.0.1");
        env = StreamExecutionEnvironment.createLocalEnvironment(Integer.parseInt(settings.get("parallelism.default")), Configuration.fromMap(settings));
    }

    <T> KafkaSourceBuilder<T> source() {
        return KafkaSource.<T>builder()
            .setBootstrapServers(settings.get("brokers")).setTopics(settings.get("input")).setGroupId(settings.get("job"))
            .setProperty("isolation.level", "read_committed").setProperty("max.poll.records", "5000").setProperty("register.consumer.metrics", "false");
    }

    /** One record to write. The key may be null. */
    public record Output(byte[] key, byte[] value) {}

    void write(DataStream<Output> outputs) {
        outputs.sinkTo(KafkaSink.<Output>builder()
            .setBootstrapServers(settings.get("brokers")).setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(settings.get("job")).setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
            .setProperty("transaction.timeout.ms", "600000").setProperty("batch.size", "262144").setProperty("compression.type", "snappy")
            .setProperty("register.producer.metrics", "false")
            .setProperty("linger.ms", "100") // Nothing is visible before a checkpoint, which flushes.
            .setRecordSerializer(KafkaRecordSerializationSchema.<Output>builder().setTopic(settings.get("output"))
                .setKeySerializationSchema(new Key()).setValueSerializationSchema(new Value()).build())
            .build());
    }

    // POOLING needs these to be classes, and not lambdas.

    static final class Key implements SerializationSchema<Output> {
        @Override public byte[] serialize(Output output) { return output.key; }
    }

    static final class Value implements SerializationSchema<Output> {
        @Override public byte[] serialize(Output output) { return output.value; }
    }
}
