import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import peers.Json;

/** Runs a job on Kafka Streams. Usage: Jobs ledger|flights|sales|nexmark NAME=VALUE..., where a later setting replaces an earlier one. */
public final class Jobs {
    public static void main(String[] args) {
        Properties settings = new Properties();
        for (int i = 1; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        Topology topology = switch (args[0]) {
            case "ledger" -> Ledger.topology(settings);
            case "flights" -> Flights.topology(settings);
            case "sales" -> Sales.topology(settings);
            case "nexmark" -> Nexmark.topology(settings);
            default -> throw new IllegalArgumentException("no job is called " + args[0]);
        };
        KafkaStreams streams = new KafkaStreams(topology, settings);
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        // Without LEAVE_GROUP, the others would wait for a stopped worker's session to expire.
        CloseOptions leave = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP)
            .withTimeout(Duration.ofSeconds(30));
        Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
        streams.start();
    }

    static <T> Serde<T> json(Class<T> type) {
        Json<T> json = new Json<>(type);
        return Serdes.serdeFrom((topic, value) -> json.write(value), (topic, text) -> json.read(text));
    }
}
