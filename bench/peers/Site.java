package peers;

import com.fasterxml.jackson.annotation.JsonInclude;
import java.io.Serializable;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Set;
import java.util.stream.LongStream;

/** The types and the arithmetic of the Nexmark queries, for both peers. Flink has a serializer of its own for each type. */
public final class Site {
    public static final long WINDOW = 10_000, HOP = 2_000, DAY = 86_400_000, CATEGORY = 10, SIDE_ROWS = 10_000;

    /** Both peers join records that are exactly a gap apart into one session. The query does not. */
    public static final long SESSION_GAP = WINDOW - 1;

    private static final Set<String> LOCAL = Set.of("OR", "ID", "CA");

    public record Event(Person person, Auction auction, Bid bid) {
        public boolean hasLocalPerson() { return person != null && LOCAL.contains(person.state); }

        /** The person who joins, or who opens an auction. */
        public long actor() { return person != null ? person.id : auction.seller; }

        public boolean hasWantedAuction() { return auction != null && auction.category == CATEGORY; }
    }

    public record Person(long id, String name, String emailAddress, String creditCard, String city, String state, long dateTime, String extra) {}

    public record Auction(long id, String itemName, String description, long initialBid, long reserve, long dateTime, long expires,
        long seller, long category, String extra) {}

    public record Bid(long price, long dateTime, long bidder, long auction, String channel, String url, String extra) {
        public long window() { return dateTime / WINDOW * WINDOW; }
    }

    private static final Comparator<Bid> HIGHEST_FIRST = Comparator.comparingLong(Bid::price).thenComparingLong(Bid::dateTime)
        .thenComparingLong(Bid::bidder).thenComparingLong(Bid::auction)
        .thenComparing(Bid::channel).thenComparing(Bid::url).thenComparing(Bid::extra).reversed();

    // Query 3.

    public record Seller(String name, String city, String state) {
        public static Seller of(Person p) { return new Seller(p.name, p.city, p.state); }

        public LocalOffer offers(long auction) { return new LocalOffer(name, city, state, auction); }
    }

    public record LocalOffer(String name, String city, String state, long auction) {}

    // Query 4.

    public record Terms(long category, long dateTime, long expires) {
        public static Terms of(Auction a) { return new Terms(a.category, a.dateTime, a.expires); }

        /** Returns null for a bid that came while the auction was not open. */
        public Winner admit(Amount bid) { return dateTime <= bid.dateTime && bid.dateTime <= expires ? new Winner(category, bid.price) : null; }
    }

    public record Amount(long price, long dateTime) {
        public static Amount of(Bid b) { return new Amount(b.price, b.dateTime); }
    }

    public record Winner(long category, long price) {
        /** What this changes in its category, after the auction's best price so far. Null if nothing. */
        public Raise over(Long best) {
            if (best == null) return new Raise(1, price);
            return price > best ? new Raise(0, price - best) : null;
        }
    }

    public record Raise(long auctions, long cents) {
        public MeanPrice addTo(MeanPrice before) {
            long count = auctions + (before == null ? 0 : before.auctions), sum = cents + (before == null ? 0 : before.sum);
            return new MeanPrice(count, sum, sum / count);
        }
    }

    public record MeanPrice(long auctions, long sum, long average) {}

    // Query 5.

    public record Hottest(long bids, long[] auctions) {
        public Hottest hotter(Hottest other) {
            if (bids != other.bids) return bids > other.bids ? this : other;
            return new Hottest(bids, LongStream.concat(Arrays.stream(auctions), Arrays.stream(other.auctions)).sorted().toArray());
        }
    }

    // Query 7.

    /** Remembers recent windows' highest prices. It needs no checkpoint: one that has forgotten only admits more. */
    public static final class Contenders implements Serializable {
        private final long[] windows = new long[64], prices = new long[64];

        public boolean admit(Bid bid) {
            int slot = (int) (bid.dateTime / WINDOW % windows.length);
            if (windows[slot] == bid.window() && bid.price < prices[slot]) return false;
            windows[slot] = bid.window();
            prices[slot] = bid.price;
            return true;
        }
    }

    public static Bid[] highest(Bid[] some, Bid[] others) {
        if (some[0].price != others[0].price) return some[0].price > others[0].price ? some : others;
        return ranked(some, others);
    }

    private static Bid[] ranked(Bid[] some, Bid... others) {
        Bid[] all = Arrays.copyOf(some, some.length + others.length);
        System.arraycopy(others, 0, all, some.length, others.length);
        Arrays.sort(all, HIGHEST_FIRST);
        return all;
    }

    // Query 8.

    /** The name is null unless the person has joined. */
    public record Activity(String name, boolean sells) {
        public static Activity of(Event e) { return e.person != null ? new Activity(e.person.name, false) : new Activity(null, true); }

        public Activity and(Activity other) { return new Activity(name == null ? other.name : name, sells || other.sells); }

        public boolean didBoth() { return name != null && sells; }
    }

    public record NewSeller(String name, long start) {}

    // Queries 11, 13 and 17.

    public record Session(long bidder, long start, long end) {}

    public record EnrichedBid(long auction, long bidder, long price, long dateTime, String value) {
        public static EnrichedBid of(Bid b, String value) { return new EnrichedBid(b.auction, b.bidder, b.price, b.dateTime, value); }
    }

    public record AuctionDay(long auction, String day) {
        public static AuctionDay of(long auction, long day) { return new AuctionDay(auction, LocalDate.ofEpochDay(day).toString()); }
    }

    public record Statistics(long bids, long low, long middle, long high, long min, long max, long sum, long average) {
        private static final Statistics NONE = new Statistics(0, 0, 0, 0, Long.MAX_VALUE, 0, 0, 0);

        public static Statistics add(Statistics before, long price) {
            Statistics s = before == null ? NONE : before;
            int low = price < 10_000 ? 1 : 0, high = price >= 1_000_000 ? 1 : 0;
            return new Statistics(s.bids + 1, s.low + low, s.middle + 1 - low - high, s.high + high,
                Math.min(s.min, price), Math.max(s.max, price), s.sum + price, (s.sum + price) / (s.bids + 1));
        }
    }

    // Queries 18, 19 and 20.

    public record BidderAuction(long bidder, long auction) {}

    public static final int TOP = 10;

    /** Returns null if the bid is not among the top. */
    public static Bid[] topWith(Bid[] top, Bid bid) {
        Bid[] all = top == null ? new Bid[] {bid} : ranked(top, bid);
        if (all.length <= TOP) return all;
        return all[TOP] == bid ? null : Arrays.copyOf(all, TOP);
    }

    /** An auction if it is in the category. Of any other, it is enough to know that its bids need not wait. */
    @JsonInclude(JsonInclude.Include.NON_NULL)
    public record Wanted(Auction auction) {
        public static Wanted of(Auction a) { return new Wanted(a.category == CATEGORY ? a : null); }

        public ExpandedBid expand(Bid bid) { return auction == null ? null : new ExpandedBid(bid, auction); }
    }

    public record ExpandedBid(Bid bid, Auction auction) {}
}
