import com.fasterxml.jackson.annotation.JsonInclude;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.Stores;
import peers.Site;
import peers.Site.*;

/**
 * The queries of bench/nexmark. The setting "query" names one.
 *
 * <p>After a re-key, stream time follows the fastest upstream partition, so a backlog loses records unless the grace
 * covers all of it. So no window closes here: queries 5, 7 and 11 refine their results, once a commit at most.
 */
public final class Nexmark {
    private static final Duration GRACE = Duration.ofDays(1);
    private static final Serde<Bid> BID = Jobs.json(Bid.class);
    private static final Serde<Bid[]> BIDS = Jobs.json(Bid[].class);

    @JsonInclude(JsonInclude.Include.NON_DEFAULT)
    public record SellerPart(Seller one, Long many, int waiting) implements Keyed.Part<Seller, Long> {}

    @JsonInclude(JsonInclude.Include.NON_DEFAULT)
    public record TermsPart(Terms one, Amount many, int waiting) implements Keyed.Part<Terms, Amount> {}

    @JsonInclude(JsonInclude.Include.NON_DEFAULT)
    public record WantedPart(Wanted one, Bid many, int waiting) implements Keyed.Part<Wanted, Bid> {}

    private final StreamsBuilder builder = new StreamsBuilder();
    private final Keyed keyed;
    private final KStream<byte[], Event> events;

    private Nexmark(Properties settings) {
        keyed = new Keyed(builder, settings);
        events = builder.stream(settings.getProperty("input"), Consumed.with(Serdes.ByteArray(), Jobs.json(Event.class)));
    }

    static Topology topology(Properties settings) {
        Nexmark n = new Nexmark(settings);
        KStream<?, ?> results = switch (settings.getProperty("query")) {
            case "q0" -> n.bids();
            case "q3" -> n.q3();
            case "q4" -> n.q4();
            case "q5" -> n.q5();
            case "q7" -> n.q7();
            case "q8" -> n.q8();
            case "q11" -> n.q11();
            case "q13" -> n.q13(settings.getProperty("side"));
            case "q17" -> n.q17();
            case "q18" -> n.q18();
            case "q19" -> n.q19();
            case "q20" -> n.q20();
            default -> throw new IllegalArgumentException("no query is called " + settings.getProperty("query"));
        };
        @SuppressWarnings("unchecked") var written = (KStream<Object, Object>) results;
        written.to(settings.getProperty("output"), Produced.with(Jobs.json(Object.class), Jobs.json(Object.class)));
        return n.builder.build(settings);
    }

    private KStream<byte[], Bid> bids() { return events.filter((key, e) -> e.bid() != null).mapValues(Event::bid); }

    private KStream<byte[], Event> auctionsAndBids() { return events.filter((key, e) -> e.auction() != null || e.bid() != null); }

    private KStream<Long, LocalOffer> q3() {
        KStream<Long, SellerPart> parts = events.filter((key, e) -> e.hasLocalPerson() || e.hasWantedAuction()).map((key, e) -> KeyValue.pair(e.actor(),
            e.person() != null ? new SellerPart(Seller.of(e.person()), null, 0) : new SellerPart(null, e.auction().id(), 0)));
        return keyed.match(parts, SellerPart.class, Long.class, SellerPart::new, Seller::offers);
    }

    private KStream<Long, MeanPrice> q4() {
        KStream<Long, TermsPart> parts = auctionsAndBids().map((key, e) -> e.bid() == null
            ? KeyValue.pair(e.auction().id(), new TermsPart(Terms.of(e.auction()), null, 0))
            : KeyValue.pair(e.bid().auction(), new TermsPart(null, Amount.of(e.bid()), 0)));
        KStream<Long, Winner> valid = keyed.match(parts, TermsPart.class, Amount.class, TermsPart::new, Terms::admit);
        KStream<Long, Raise> raises = Keyed.process(valid, keyed.store("best", Serdes.Long(), Serdes.Long()), (bid, best, out) -> {
            Raise raise = bid.value().over(best.get(bid.key()));
            if (raise != null) {
                best.put(bid.key(), bid.value().price());
                out.accept(bid.value().category(), raise);
            }
        });
        return Keyed.process(Keyed.byKey(raises, Jobs.json(Raise.class)), keyed.store("means", Serdes.Long(), Jobs.json(MeanPrice.class)), (raise, means, out) -> {
            MeanPrice mean = raise.value().addTo(means.get(raise.key()));
            means.put(raise.key(), mean);
            out.accept(raise.key(), mean);
        });
    }

    /** A count only grows, so the greatest of all its updates is the greatest in the end. */
    private KStream<Long, Hottest> q5() {
        return bids().map((key, bid) -> KeyValue.pair(bid.auction(), new byte[0]))
            .groupByKey(Grouped.with(Serdes.Long(), Serdes.ByteArray()))
            .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMillis(Site.WINDOW), GRACE).advanceBy(Duration.ofMillis(Site.HOP)))
            .count().toStream()
            .map((auction, count) -> KeyValue.pair(auction.window().end(), new Hottest(count, new long[] {auction.key()})))
            .groupByKey(Grouped.with(Serdes.Long(), Jobs.json(Hottest.class)))
            .reduce(Hottest::hotter).toStream();
    }

    private KStream<Long, Bid[]> q7() {
        return bids().processValues(Contending::new).map((key, bid) -> KeyValue.pair(bid.window(), new Bid[] {bid}))
            .groupByKey(Grouped.with(Serdes.Long(), BIDS)).reduce(Site::highest).toStream();
    }

    private static final class Contending implements FixedKeyProcessor<byte[], Bid, Bid> {
        private final Contenders contenders = new Contenders();
        private FixedKeyProcessorContext<byte[], Bid> context;

        @Override public void init(FixedKeyProcessorContext<byte[], Bid> context) { this.context = context; }

        @Override public void process(FixedKeyRecord<byte[], Bid> bid) {
            if (contenders.admit(bid.value())) context.forward(bid);
        }
    }

    /** Gives a person as soon as both events have come, which needs no window to close. */
    private KStream<Long, NewSeller> q8() {
        Serde<Activity> activity = Jobs.json(Activity.class);
        var activities = events.filter((key, e) -> e.person() != null || e.auction() != null).map((key, e) -> KeyValue.pair(e.actor(), Activity.of(e)));
        return Keyed.process(Keyed.byKey(activities, activity), keyed.store("activity", Keyed.Two.SERDE, activity), (input, store, out) -> {
            var window = new Keyed.Two(input.key(), input.timestamp() / Site.WINDOW * Site.WINDOW);
            Activity before = store.get(window), after = before == null ? input.value() : before.and(input.value());
            if (after.equals(before)) return;
            store.put(window, after);
            if (after.didBoth()) out.accept(input.key(), new NewSeller(after.name(), window.second()));
        });
    }

    private KStream<Session, Long> q11() {
        return bids().map((key, bid) -> KeyValue.pair(bid.bidder(), new byte[0]))
            .groupByKey(Grouped.with(Serdes.Long(), Serdes.ByteArray()))
            .windowedBy(SessionWindows.ofInactivityGapAndGrace(Duration.ofMillis(Site.SESSION_GAP), GRACE))
            // The store in memory looks through every session's end for each record, and takes many minutes.
            .count(Materialized.as(Stores.persistentSessionStore("sessions", GRACE.plusMillis(Site.SESSION_GAP))))
            .toStream((bidder, count) -> new Session(bidder.key(), bidder.window().start(), bidder.window().end() + Site.WINDOW));
    }

    private KStream<byte[], EnrichedBid> q13(String side) {
        GlobalKTable<String, String> table = builder.globalTable(side,
            Consumed.with(Serdes.String(), Serdes.String()), Materialized.as(Stores.inMemoryKeyValueStore("side")));
        return bids().join(table, (key, bid) -> Long.toString(bid.auction() % Site.SIDE_ROWS), (bid, value) -> EnrichedBid.of(bid, value));
    }

    private KStream<AuctionDay, Statistics> q17() {
        var prices = Keyed.byKey(bids().map((key, bid) -> KeyValue.pair(bid.auction(), bid.price())), Serdes.Long());
        return Keyed.process(prices, keyed.store("days", Keyed.Two.SERDE, Jobs.json(Statistics.class)), (price, days, out) -> {
            var day = new Keyed.Two(price.key(), price.timestamp() / Site.DAY);
            Statistics after = Statistics.add(days.get(day), price.value());
            days.put(day, after);
            out.accept(AuctionDay.of(day.first(), day.second()), after);
        });
    }

    private KStream<BidderAuction, Bid> q18() {
        var byPair = bids().selectKey((key, bid) -> new Keyed.Two(bid.bidder(), bid.auction())).repartition(Repartitioned.with(Keyed.Two.SERDE, BID));
        return Keyed.process(byPair, keyed.store("last", Keyed.Two.SERDE, BID), (input, store, out) -> {
            Bid bid = input.value(), last = store.get(input.key());
            if (last == null || last.dateTime() <= bid.dateTime()) {
                store.put(input.key(), bid);
                out.accept(new BidderAuction(bid.bidder(), bid.auction()), bid);
            }
        });
    }

    /** Keeps the tenth price apart, so that most bids need not read the list. */
    private KStream<Long, Bid[]> q19() {
        return Keyed.process(Keyed.byKey(bids().selectKey((key, bid) -> bid.auction()), BID),
            keyed.store("tops", Serdes.Long(), BIDS), keyed.store("floors", Serdes.Long(), Serdes.Long()), (bid, tops, floors, out) -> {
                Long floor = floors.get(bid.key());
                Bid[] top = floor != null && bid.value().price() < floor ? null : Site.topWith(tops.get(bid.key()), bid.value());
                if (top == null) return;
                tops.put(bid.key(), top);
                if (top.length == Site.TOP) floors.put(bid.key(), top[Site.TOP - 1].price());
                out.accept(bid.key(), top);
            });
    }

    private KStream<Long, ExpandedBid> q20() {
        KStream<Long, WantedPart> parts = auctionsAndBids().map((key, e) -> e.bid() == null
            ? KeyValue.pair(e.auction().id(), new WantedPart(Wanted.of(e.auction()), null, 0))
            : KeyValue.pair(e.bid().auction(), new WantedPart(null, e.bid(), 0)));
        return keyed.match(parts, WantedPart.class, Bid.class, WantedPart::new, Wanted::expand);
    }
}
