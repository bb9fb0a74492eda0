package retroscope.retrolog;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The transport to a Kafka topic. A frame counts as delivered once all the brokers in sync have it. */
final class KafkaTransport implements Transport {
    private static final int PATIENCE_MS = 2000;

    private final KafkaTopic topic;
    private final byte[] key;
    private Producer<byte[], byte[]> producer;
    /** The run stays where its key first put it, even if the topic gains partitions, for as long as that exists. */
    private Integer partition;
    /** How many the topic had when the frames in flight were sent. */
    private int partitions;

    /** Touches no network. */
    KafkaTransport(KafkaTopic topic, String node) {
        this.topic = topic;
        this.key = Names.utf8(node);
    }

    @Override
    public int send(List<Frame> frames, Consumer<String> onDelay) throws IOException, InterruptedException {
        int count = 0;
        try {
            producer = producer == null ? connect() : producer;
            // With no broker this fails once, where each send would wait its turn.
            partitions = producer.partitionsFor(topic.name).size();
            partition = partition != null && partition < partitions ? partition : null;
            List<Future<RecordMetadata>> receipts = new ArrayList<>();
            for (Frame frame : frames) {
                Future<RecordMetadata> receipt = producer.send(new Untimed(topic.name, partition, key, frame.data));
                receipts.add(receipt);
                if (receipt.isDone() || partition == null) {
                    partition = await(receipt, onDelay).partition();
                }
            }
            for (Future<RecordMetadata> receipt : receipts) {
                await(receipt, onDelay);
                count++;
            }
        } catch (ExecutionException | RuntimeException error) {
            // A record that failed may have been written all the same. Ingest skips the second copy.
            close();
            if (count == 0) {
                throw new IOException(problem(rootOf(error).getMessage()), error);
            }
        }
        return count;
    }

    @Override
    public void sync() {}

    @Override
    public void close() {
        Producer<byte[], byte[]> open = producer;
        producer = null;
        if (open != null) {
            open.close(Duration.ZERO);
        }
    }

    private Producer<byte[], byte[]> connect() {
        Map<String, Object> settings = new HashMap<>(topic.settings);
        settings.put("bootstrap.servers", topic.servers);
        settings.put("acks", "all");
        // Frames carry their own sequence numbers, and one request at a time keeps them in order.
        settings.put("enable.idempotence", false);
        settings.put("max.in.flight.requests.per.connection", 1);
        settings.put("linger.ms", 0);
        settings.put("buffer.memory", 8 << 20);
        settings.put("max.block.ms", 2 * PATIENCE_MS);
        settings.put("compression.gzip.level", 1);
        settings.put("auto.include.jmx.reporter", false);
        settings.put("metric.reporters", "");
        settings.put("enable.metrics.push", false);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private RecordMetadata await(Future<RecordMetadata> receipt, Consumer<String> onDelay)
            throws ExecutionException, InterruptedException {
        while (true) {
            try {
                return receipt.get(PATIENCE_MS, TimeUnit.MILLISECONDS);
            } catch (TimeoutException slow) {
                onDelay.accept(problem("the broker does not answer"));
                // The producer would go on trying a partition that is gone, for minutes.
                if (producer.partitionsFor(topic.name).size() < partitions) {
                    throw new IllegalStateException("the topic was made anew, with fewer partitions");
                }
            }
        }
    }

    private String problem(String reason) {
        return "cannot write to " + topic + ": " + reason;
    }

    private static Throwable rootOf(Throwable error) {
        return error.getCause() == null ? error : rootOf(error.getCause());
    }

    /** A record without a timestamp, which a broker takes however wrong this host's clock is. */
    private static final class Untimed extends ProducerRecord<byte[], byte[]> {
        /** The protocol's value for none, which the constructor refuses. */
        private static final long NO_TIMESTAMP = -1;

        Untimed(String topic, Integer partition, byte[] key, byte[] value) {
            super(topic, partition, key, value);
        }

        @Override
        public Long timestamp() {
            return NO_TIMESTAMP;
        }
    }
}
