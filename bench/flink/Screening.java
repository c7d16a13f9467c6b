import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.streaming.api.datastream.AsyncDataStream;
import org.apache.flink.streaming.api.functions.async.ResultFuture;
import org.apache.flink.streaming.api.functions.async.RichAsyncFunction;
import peers.Json;

/**
 * The job of examples/screening.
 *
 * <p>The ordered operator's capacity counts results that wait for an earlier one, so at 64 one slow call would stop all
 * others. So the capacity is large, and a semaphore bounds the calls in flight.
 */
public final class Screening {
    public record Balance(String id, long seq, long cents, double risk) {}

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Json<Balance> BALANCE = new Json<>(Balance.class);
    private static final int IN_FLIGHT = 64, CAPACITY = 4096;

    static void declare(Jobs job) {
        var scored = AsyncDataStream.orderedWait(Ledger.payments(job), new Score(job.settings.get("score-url")), 1, TimeUnit.MINUTES, CAPACITY);
        job.write(Ledger.pay(scored).map(entry -> entry.output(BALANCE.write(new Balance(entry.id, entry.seq, entry.cents, entry.risk)))));
    }

    static final class Score extends RichAsyncFunction<Ledger.Entry, Ledger.Entry> {
        private final URI url;
        private transient HttpClient client;
        private transient Semaphore places;

        Score(String url) { this.url = URI.create(url); }

        @Override public void open(OpenContext context) {
            client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).executor(Runnable::run).build();
            places = new Semaphore(IN_FLIGHT);
        }

        @Override public void asyncInvoke(Ledger.Entry entry, ResultFuture<Ledger.Entry> result) throws InterruptedException {
            places.acquire();
            String body = JSON.createObjectNode().put("id", entry.id).put("cents", entry.cents).toString();
            ask(HttpRequest.newBuilder(url).POST(HttpRequest.BodyPublishers.ofString(body)).build()).thenAccept(answer -> {
                places.release();
                try {
                    entry.risk = JSON.readTree(answer).get("risk").asDouble();
                    result.complete(List.of(entry));
                } catch (IOException e) {
                    result.completeExceptionally(e);
                }
            });
        }

        private CompletableFuture<String> ask(HttpRequest request) {
            return client.sendAsync(request, HttpResponse.BodyHandlers.ofString())
                .handle((answer, failure) -> failure == null && answer.statusCode() == 200 ? CompletableFuture.completedFuture(answer.body()) : ask(request))
                .thenCompose(next -> next);
        }
    }
}
