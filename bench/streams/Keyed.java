import java.nio.ByteBuffer;
import java.util.Properties;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Steps with state by key, on the Processor API. A store's cache then thins its changelog, but not the outputs. */
public final class Keyed {
    private final StreamsBuilder builder;
    private final boolean inMemory;

    Keyed(StreamsBuilder builder, Properties settings) {
        this.builder = builder;
        inMemory = settings.getProperty("dsl.store.suppliers.class", "").contains("InMemory");
    }

    /** A key of two numbers. */
    record Two(long first, long second) {
        static final Serde<Two> SERDE = Serdes.serdeFrom(
            (topic, key) -> ByteBuffer.allocate(16).putLong(key.first).putLong(key.second).array(),
            (topic, bytes) -> new Two(ByteBuffer.wrap(bytes).getLong(0), ByteBuffer.wrap(bytes).getLong(8)));
    }

    /** Declares a store, of the kind that the DSL is set to use. */
    <K, V> Store<K, V> store(String name, Serde<K> keys, Serde<V> values) {
        var supplier = inMemory ? Stores.inMemoryKeyValueStore(name) : Stores.persistentKeyValueStore(name);
        builder.addStateStore(Stores.keyValueStoreBuilder(supplier, keys, values).withCachingEnabled());
        return new Store<>(name);
    }

    record Store<K, V>(String name) {}

    interface Step<K, V, A, B, J, W> {
        void apply(Record<K, V> input, A first, B second, BiConsumer<J, W> out);
    }

    interface SimpleStep<K, V, S, J, W> {
        void apply(Record<K, V> input, S store, BiConsumer<J, W> out);
    }

    static <K, V, L, S, J, W> KStream<J, W> process(KStream<K, V> stream, Store<L, S> store, SimpleStep<K, V, KeyValueStore<L, S>, J, W> step) {
        return process(stream, store, store, (input, first, same, out) -> step.apply(input, first, out));
    }

    static <K, V, L, S, M, T, J, W> KStream<J, W> process(KStream<K, V> stream, Store<L, S> a, Store<M, T> b,
            Step<K, V, KeyValueStore<L, S>, KeyValueStore<M, T>, J, W> step) {
        return stream.process(() -> new Processor<K, V, J, W>() {
            private ProcessorContext<J, W> context;
            private KeyValueStore<L, S> first;
            private KeyValueStore<M, T> second;

            @Override public void init(ProcessorContext<J, W> context) {
                this.context = context;
                first = context.getStateStore(a.name);
                second = context.getStateStore(b.name);
            }

            @Override public void process(Record<K, V> input) {
                step.apply(input, first, second, (key, value) -> context.forward(new Record<>(key, value, input.timestamp())));
            }
        }, a.equals(b) ? new String[] {a.name} : new String[] {a.name, b.name});
    }

    static <V> KStream<Long, V> byKey(KStream<Long, V> stream, Serde<V> values) { return stream.repartition(Repartitioned.with(Serdes.Long(), values)); }

    /** An id's one record, or one of its many. In a store it is the one, or how many wait for it. */
    interface Part<A, B> {
        A one();

        B many();

        int waiting();
    }

    interface NewPart<A, B, P> {
        P of(A one, B many, int waiting);
    }

    /** Joins each id's one record with its many others. Those are kept only until the one has come. A null pair is dropped. */
    <A, B, P extends Part<A, B>, R> KStream<Long, R> match(KStream<Long, P> parts, Class<P> type, Class<B> manyType, NewPart<A, B, P> state, BiFunction<A, B, R> combine) {
        KStream<Long, R> pairs = process(byKey(parts, Jobs.json(type)),
            store("known", Serdes.Long(), Jobs.json(type)), store("waiting", Two.SERDE, Jobs.json(manyType)), (input, known, waiting, out) -> {
                long id = input.key();
                P part = input.value(), before = known.get(id);
                int count = before == null ? 0 : before.waiting();
                if (part.one() != null) {
                    known.put(id, part);
                    for (int n = 0; n < count; n++) out.accept(id, combine.apply(part.one(), waiting.delete(new Two(id, n))));
                } else if (before != null && before.one() != null) {
                    out.accept(id, combine.apply(before.one(), part.many()));
                } else {
                    waiting.put(new Two(id, count), part.many());
                    known.put(id, state.of(null, null, count + 1));
                }
            });
        return pairs.filter((id, pair) -> pair != null);
    }
}
