import java.time.Duration;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/**
 * The job of examples/flights.
 *
 * <p>After a re-key, stream time follows the fastest upstream partition, so a backfill loses records unless the grace
 * covers the whole backlog. Nor can a job be told that its input is complete. So the windows stay open until flights
 * of a far later date arrive, on the topic named by the setting "closing".
 */
public final class Flights {
    public record Flight(String date, long delay, String origin) {}

    public record Airport(String state) {}

    public record Departure(String state, long delay) {}

    public record Totals(long flights, long delayed, long minutes) {
        Totals add(long delay) {
            return new Totals(flights + 1, delayed + (delay >= 15 ? 1 : 0), minutes + delay);
        }
    }

    public record Day(String state, String day, long flights, long delayed, long delay_minutes) {}

    private static final DateTimeFormatter DATE = DateTimeFormatter.ofPattern("uuuu/MM/dd HH:mm");

    static Topology topology(Properties settings) {
        StreamsBuilder builder = new StreamsBuilder();
        // The table is small, and reading it from memory is faster than from RocksDB.
        GlobalKTable<String, Airport> airports = builder.globalTable(settings.getProperty("airports"),
            Consumed.with(Serdes.String(), Jobs.json(Airport.class)), Materialized.as(Stores.inMemoryKeyValueStore("airports")));
        Consumed<byte[], Flight> flights = Consumed.with(Serdes.ByteArray(), Jobs.json(Flight.class))
            .withTimestampExtractor((record, previous) ->
                LocalDateTime.parse(((Flight) record.value()).date(), DATE).toEpochSecond(ZoneOffset.UTC) * 1000);
        builder.stream(List.of(settings.getProperty("input"), settings.getProperty("closing")), flights)
            .join(airports, (key, flight) -> flight.origin(), (flight, airport) -> new Departure(airport.state(), flight.delay()))
            .groupBy((key, departure) -> departure.state(), Grouped.with("state", Serdes.String(), Jobs.json(Departure.class)))
            .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofDays(1), Duration.ofDays(100)))
            .aggregate(() -> new Totals(0, 0, 0), (state, departure, totals) -> totals.add(departure.delay()),
                Materialized.with(Serdes.String(), Jobs.json(Totals.class)))
            // EmitStrategy.onWindowClose would turn the store's cache off.
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .map((window, totals) -> KeyValue.pair(window.key(), new Day(window.key(),
                LocalDate.ofInstant(window.window().startTime(), ZoneOffset.UTC).toString(),
                totals.flights(), totals.delayed(), totals.minutes())))
            .to(settings.getProperty("output"), Produced.with(Serdes.String(), Jobs.json(Day.class)));
        return builder.build();
    }
}
