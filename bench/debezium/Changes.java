import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Follows the table orders into a topic with Debezium's engine, at least once, as JSON without schemas.
 *
 * <p>Arguments: the brokers, the database's URL, the topic, and the file for its offsets.
 */
public class Changes {
    public static void main(String[] args) {
        URI url = URI.create(args[1]);
        String[] login = url.getUserInfo().split(":");
        Properties settings = new Properties();
        settings.putAll(Map.of(
            "name", "bench", "connector.class", "io.debezium.connector.postgresql.PostgresConnector", "plugin.name", "pgoutput",
            "topic.prefix", "shop", "table.include.list", "public.orders", "offset.storage.file.filename", args[3]));
        settings.putAll(Map.of(
            "database.hostname", url.getHost(), "database.port", "" + url.getPort(), "database.user", login[0], "database.password", login[1],
            "database.dbname", url.getPath().substring(1)));
        settings.putAll(Map.of(
            "max.batch.size", "8192", "max.queue.size", "32768", "poll.interval.ms", "10", "offset.flush.interval.ms", "1000",
            "tombstones.on.delete", "false", "extended.headers.enabled", "false"));

        var producer = new KafkaProducer<>(
            Map.<String, Object>of("bootstrap.servers", args[0], "batch.size", 262144, "linger.ms", 10, "compression.type", "snappy"),
            new ByteArraySerializer(), new ByteArraySerializer());
        JsonConverter json = new JsonConverter();
        json.configure(Map.of("schemas.enable", false), false);

        DebeziumEngine<ChangeEvent<SourceRecord, SourceRecord>> engine = DebeziumEngine.create(Connect.class).using(settings)
            .using((success, message, error) -> haltOn(error))
            .notifying((events, committer) -> {
                for (var event : events) {
                    SourceRecord r = event.value();
                    byte[] key = json.fromConnectData(args[2], r.keySchema(), r.key()), value = json.fromConnectData(args[2], r.valueSchema(), r.value());
                    producer.send(new ProducerRecord<>(args[2], key, value), (written, error) -> haltOn(error));
                }
                producer.flush();
                if (!events.isEmpty()) { // All are of one source partition, so the last offset stands for the rest.
                    committer.markProcessed(events.get(events.size() - 1));
                }
                committer.markBatchFinished();
            }).build();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try {
                engine.close();
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }));
        engine.run();
    }

    static void haltOn(Throwable error) {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }
}
