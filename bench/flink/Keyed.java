import java.io.Serializable;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/** Steps with state by key. Most take streams of an id and a value. */
public final class Keyed {
    static <V> TypeInformation<Tuple2<Long, V>> type(Class<V> value) { return Types.TUPLE(Types.LONG, TypeInformation.of(value)); }

    static <V> KeyedStream<Tuple2<Long, V>, Long> byKey(DataStream<Tuple2<Long, V>> stream) { return stream.keyBy(r -> r.f0, Types.LONG); }

    /** Spares a stream that is already partitioned by its ids a second shuffle. */
    static <V> KeyedStream<Tuple2<Long, V>, Long> stillByKey(DataStream<Tuple2<Long, V>> stream) {
        return DataStreamUtils.reinterpretAsKeyedStream(stream, r -> r.f0, Types.LONG);
    }

    interface Step<I, S, O> extends Serializable {
        void apply(I input, ValueState<S> state, Collector<O> out) throws Exception;
    }

    static <I, S, O> DataStream<O> withState(KeyedStream<I, ?> stream, Class<S> stored, TypeInformation<O> result, Step<I, S, O> step) {
        return stream.flatMap(new RichFlatMapFunction<I, O>() {
            private transient ValueState<S> state;

            @Override public void open(OpenContext context) { state = getRuntimeContext().getState(new ValueStateDescriptor<>("state", stored)); }

            @Override public void flatMap(I input, Collector<O> out) throws Exception { step.apply(input, state, out); }
        }, result);
    }

    interface Combine<A, B, R> extends Serializable {
        /** Returns null to give nothing. */
        R apply(A one, B many);
    }

    /** Joins each id's one record with its many others. Those are kept only until the one has come. */
    static <A, B, R> DataStream<Tuple2<Long, R>> match(DataStream<Tuple2<Long, A>> ones, Class<A> oneType,
            DataStream<Tuple2<Long, B>> manies, Class<B> manyType, Class<R> result, Combine<A, B, R> combine) {
        return byKey(ones).connect(byKey(manies)).process(new KeyedCoProcessFunction<Long, Tuple2<Long, A>, Tuple2<Long, B>, Tuple2<Long, R>>() {
            private transient ValueState<A> known;
            private transient ListState<B> waiting;

            @Override public void open(OpenContext context) {
                known = getRuntimeContext().getState(new ValueStateDescriptor<>("known", oneType));
                waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", manyType));
            }

            @Override public void processElement1(Tuple2<Long, A> one, Context context, Collector<Tuple2<Long, R>> out) throws Exception {
                known.update(one.f1);
                for (B early : waiting.get()) give(one.f0, one.f1, early, out);
                waiting.clear();
            }

            @Override public void processElement2(Tuple2<Long, B> many, Context context, Collector<Tuple2<Long, R>> out) throws Exception {
                A one = known.value();
                if (one == null) waiting.add(many.f1);
                else give(many.f0, one, many.f1, out);
            }

            private void give(Long id, A one, B many, Collector<Tuple2<Long, R>> out) {
                R pair = combine.apply(one, many);
                if (pair != null) out.collect(Tuple2.of(id, pair));
            }
        }, type(result));
    }
}
