import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import peers.Json;
import peers.Site;
import peers.Site.*;

/** The queries of bench/nexmark. The setting "query" names one. */
public final class Nexmark {
    private static final Json<Event> EVENT = new Json<>(Event.class);
    private static final Json<Object> ANY = new Json<>(Object.class);
    private static final Duration WINDOW = Duration.ofMillis(Site.WINDOW), HOP = Duration.ofMillis(Site.HOP);
    private static final TypeInformation<Jobs.Output> OUTPUT = TypeInformation.of(Jobs.Output.class);
    private static final TypeInformation<Tuple2<Long, Long>> LONGS = Keyed.type(Long.class);

    static void declare(Jobs job) {
        // The source knows where its input ends, so that the last results need not wait for the next periodic checkpoint.
        Map<TopicPartition, Long> ends = new HashMap<>();
        for (String end : job.settings.get("ends").split(",")) ends.put(new TopicPartition(job.settings.get("input"), ends.size()), Long.valueOf(end));
        var source = job.<Event>source().setValueOnlyDeserializer(new Read()).setBounded(OffsetsInitializer.offsets(ends)).build();
        DataStream<Event> events = job.env.fromSource(source, WatermarkStrategy.forBoundedOutOfOrderness(Duration.ofMillis(1)), "events");
        job.write(switch (job.settings.get("query")) {
            case "q0" -> bids(events).map(bid -> output(null, bid));
            case "q3" -> q3(events);
            case "q4" -> q4(auctions(events), bids(events));
            case "q5" -> q5(bids(events));
            case "q7" -> q7(bids(events));
            case "q8" -> q8(events);
            case "q11" -> q11(bids(events));
            case "q13" -> bids(events).flatMap(new Enrich(job.settings.get("brokers"), job.settings.get("side")));
            case "q17" -> q17(bids(events));
            case "q18" -> q18(bids(events));
            case "q19" -> bids(events).keyBy(Bid::auction).flatMap(new TopBids());
            case "q20" -> q20(auctions(events), bids(events));
            default -> throw new IllegalArgumentException("no query is called " + job.settings.get("query"));
        });
    }

    // Flink runs every step that is declared, even one that leads nowhere. So a query declares only those that it uses.

    static DataStream<Bid> bids(DataStream<Event> events) { return events.filter(e -> e.bid() != null).map(Event::bid); }

    static DataStream<Auction> auctions(DataStream<Event> events) { return events.filter(e -> e.auction() != null).map(Event::auction); }

    static DataStream<Jobs.Output> q3(DataStream<Event> events) {
        var sellers = events.filter(Event::hasLocalPerson).map(e -> Tuple2.of(e.person().id(), Seller.of(e.person())), Keyed.type(Seller.class));
        var offers = events.filter(Event::hasWantedAuction).map(e -> Tuple2.of(e.auction().seller(), e.auction().id()), LONGS);
        return written(Keyed.match(sellers, Seller.class, offers, Long.class, LocalOffer.class, Seller::offers));
    }

    static DataStream<Jobs.Output> q4(DataStream<Auction> auctions, DataStream<Bid> bids) {
        var valid = Keyed.match(auctions.map(a -> Tuple2.of(a.id(), Terms.of(a)), Keyed.type(Terms.class)), Terms.class,
            bids.map(b -> Tuple2.of(b.auction(), Amount.of(b)), Keyed.type(Amount.class)), Amount.class, Winner.class, Terms::admit);
        var raises = Keyed.withState(Keyed.stillByKey(valid), Long.class, Keyed.type(Raise.class), (bid, best, out) -> {
            Raise raise = bid.f1.over(best.value());
            if (raise != null) {
                best.update(bid.f1.price());
                out.collect(Tuple2.of(bid.f1.category(), raise));
            }
        });
        return Keyed.withState(Keyed.byKey(raises), MeanPrice.class, OUTPUT, (raise, state, out) -> {
            MeanPrice mean = raise.f1.addTo(state.value());
            state.update(mean);
            out.collect(output(raise.f0, mean));
        });
    }

    /** Counts in steps of a hop first, as Flink's SQL would, so that a bid updates one count and not five. */
    static DataStream<Jobs.Output> q5(DataStream<Bid> bids) {
        var steps = Keyed.byKey(bids.map(b -> Tuple2.of(b.auction(), 1L), LONGS)).window(TumblingEventTimeWindows.of(HOP)).reduce(Nexmark::sum);
        WindowFunction<Tuple2<Long, Long>, Tuple2<Long, Hottest>, Long, TimeWindow> candidate =
            (auction, window, count, out) -> out.collect(Tuple2.of(window.getEnd(), new Hottest(only(count), new long[] {auction})));
        var candidates = Keyed.stillByKey(steps).window(SlidingEventTimeWindows.of(WINDOW, HOP)).reduce(Nexmark::sum, candidate, Keyed.type(Hottest.class));
        return written(Keyed.byKey(candidates).window(TumblingEventTimeWindows.of(HOP)).reduce((a, b) -> Tuple2.of(a.f0, a.f1.hotter(b.f1))));
    }

    static DataStream<Jobs.Output> q7(DataStream<Bid> bids) {
        var candidates = bids.filter(new Contenders()::admit).map(b -> Tuple2.of(b.window(), new Bid[] {b}), Keyed.type(Bid[].class));
        return written(Keyed.byKey(candidates).window(TumblingEventTimeWindows.of(WINDOW)).reduce((a, b) -> Tuple2.of(a.f0, Site.highest(a.f1, b.f1))));
    }

    static DataStream<Jobs.Output> q8(DataStream<Event> events) {
        var activities = events.filter(e -> e.person() != null || e.auction() != null).map(e -> Tuple2.of(e.actor(), Activity.of(e)), Keyed.type(Activity.class));
        WindowFunction<Tuple2<Long, Activity>, Jobs.Output, Long, TimeWindow> both = (person, window, activity, out) -> {
            if (only(activity).didBoth()) out.collect(output(person, new NewSeller(only(activity).name(), window.getStart())));
        };
        return Keyed.byKey(activities).window(TumblingEventTimeWindows.of(WINDOW)).reduce((a, b) -> Tuple2.of(a.f0, a.f1.and(b.f1)), both, OUTPUT);
    }

    static DataStream<Jobs.Output> q11(DataStream<Bid> bids) {
        WindowFunction<Tuple2<Long, Long>, Jobs.Output, Long, TimeWindow> session =
            (bidder, window, count, out) -> out.collect(output(new Session(bidder, window.getStart(), window.getEnd() + 1), only(count)));
        return Keyed.byKey(bids.map(b -> Tuple2.of(b.bidder(), 1L), LONGS))
            .window(EventTimeSessionWindows.withGap(Duration.ofMillis(Site.SESSION_GAP))).reduce(Nexmark::sum, session, OUTPUT);
    }

    /** Loads the whole table at the start, as a lookup join with a full cache would. */
    static final class Enrich extends RichFlatMapFunction<Bid, Jobs.Output> {
        private final String brokers, topic;
        private final Map<Long, String> table = new HashMap<>();

        Enrich(String brokers, String topic) {
            this.brokers = brokers;
            this.topic = topic;
        }

        @Override public void open(OpenContext context) {
            try (var consumer = new KafkaConsumer<>(Map.<String, Object>of("bootstrap.servers", brokers, "auto.offset.reset", "earliest"),
                    new StringDeserializer(), new StringDeserializer())) {
                TopicPartition partition = new TopicPartition(topic, 0);
                consumer.assign(List.of(partition));
                for (long end = consumer.endOffsets(List.of(partition)).get(partition); consumer.position(partition) < end; ) {
                    consumer.poll(Duration.ofSeconds(1)).forEach(row -> table.put(Long.valueOf(row.key()), row.value()));
                }
            }
        }

        @Override public void flatMap(Bid bid, Collector<Jobs.Output> out) {
            String value = table.get(bid.auction() % Site.SIDE_ROWS);
            if (value != null) out.collect(output(null, EnrichedBid.of(bid, value)));
        }
    }

    static DataStream<Jobs.Output> q17(DataStream<Bid> bids) {
        TypeInformation<Tuple3<Long, Long, Long>> type = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);
        var prices = bids.map(b -> Tuple3.of(b.auction(), b.dateTime() / Site.DAY, b.price()), type).keyBy(p -> Tuple2.of(p.f0, p.f1), LONGS);
        return Keyed.withState(prices, Statistics.class, OUTPUT, (price, state, out) -> {
            Statistics after = Statistics.add(state.value(), price.f2);
            state.update(after);
            out.collect(output(AuctionDay.of(price.f0, price.f1), after));
        });
    }

    static DataStream<Jobs.Output> q18(DataStream<Bid> bids) {
        return Keyed.withState(bids.keyBy(b -> Tuple2.of(b.bidder(), b.auction()), LONGS), Bid.class, OUTPUT, (bid, state, out) -> {
            Bid last = state.value();
            if (last == null || last.dateTime() <= bid.dateTime()) {
                state.update(bid);
                out.collect(output(new BidderAuction(bid.bidder(), bid.auction()), bid));
            }
        });
    }

    /** Keeps the tenth price apart, so that most bids need not read the list. */
    static final class TopBids extends RichFlatMapFunction<Bid, Jobs.Output> {
        private transient ValueState<Bid[]> tops;
        private transient ValueState<Long> floors;

        @Override public void open(OpenContext context) {
            tops = getRuntimeContext().getState(new ValueStateDescriptor<>("tops", Bid[].class));
            floors = getRuntimeContext().getState(new ValueStateDescriptor<>("floors", Long.class));
        }

        @Override public void flatMap(Bid bid, Collector<Jobs.Output> out) throws Exception {
            Long floor = floors.value();
            Bid[] top = floor != null && bid.price() < floor ? null : Site.topWith(tops.value(), bid);
            if (top == null) return;
            tops.update(top);
            if (top.length == Site.TOP) floors.update(top[Site.TOP - 1].price());
            out.collect(output(bid.auction(), top));
        }
    }

    static DataStream<Jobs.Output> q20(DataStream<Auction> auctions, DataStream<Bid> bids) {
        return written(Keyed.match(auctions.map(a -> Tuple2.of(a.id(), Wanted.of(a)), Keyed.type(Wanted.class)), Wanted.class,
            bids.map(b -> Tuple2.of(b.auction(), b), Keyed.type(Bid.class)), Bid.class, ExpandedBid.class, Wanted::expand));
    }

    static final class Read extends AbstractDeserializationSchema<Event> {
        @Override public Event deserialize(byte[] text) { return EVENT.read(text); }
    }

    private static Jobs.Output output(Object key, Object value) { return new Jobs.Output(ANY.write(key), ANY.write(value)); }

    private static <V> DataStream<Jobs.Output> written(DataStream<Tuple2<Long, V>> results) { return results.map(r -> output(r.f0, r.f1), OUTPUT); }

    private static Tuple2<Long, Long> sum(Tuple2<Long, Long> a, Tuple2<Long, Long> b) { return Tuple2.of(a.f0, a.f1 + b.f1); }

    private static <V> V only(Iterable<Tuple2<Long, V>> reduced) { return reduced.iterator().next().f1; }
}
