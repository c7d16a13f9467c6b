import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;

/**
 * Re-keys topic "in" by its values' last digit and counts each digit. The nth record of digit d writes 10 * (n - 1) + d
 * to "out", so the numbers below a multiple of ten come out as they went in only if each was counted exactly once.
 * Arguments: the brokers and a state directory.
 */
public class Count {
    public static void main(String[] args) {
        Properties settings = new Properties();
        settings.put("application.id", "count");
        settings.put("bootstrap.servers", args[0]);
        settings.put("state.dir", args[1]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("num.stream.threads", 2);
        settings.put("heartbeat.interval.ms", 200);
        settings.put("session.timeout.ms", 3000);
        settings.put("transaction.timeout.ms", 5000);
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);

        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream("in")
            .groupBy((key, value) -> value.substring(value.length() - 1))
            .count(Materialized.as(Stores.inMemoryKeyValueStore("counts")))
            .toStream()
            .mapValues((digit, n) -> Long.toString(10 * (n - 1) + Long.parseLong(digit)))
            .to("out");

        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        streams.start();
    }
}
