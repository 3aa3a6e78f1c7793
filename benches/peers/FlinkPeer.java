import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Flink's DataStream API, with state on the heap. The linger is also the network buffer timeout. */
public class FlinkPeer {
  public static class Message {
    public byte[] key, value;

    static Message of(byte[] key, byte[] value) {
      Message message = new Message();
      message.key = key;
      message.value = value;
      return message;
    }
  }

  static class Reader implements KafkaRecordDeserializationSchema<Message> {
    private static final long serialVersionUID = 1;

    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Message> out) {
      out.collect(Message.of(record.key(), record.value()));
    }

    public TypeInformation<Message> getProducedType() {
      return TypeInformation.of(Message.class);
    }
  }

  static class Totals extends RichMapFunction<Work.Payment, Message> {
    private static final long serialVersionUID = 1;
    private transient ValueState<Work.Total> state;

    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("total", Work.Total.class));
    }

    public Message map(Work.Payment payment) throws Exception {
      Work.Total total = state.value();
      total = (total == null ? new Work.Total() : total).add(payment);
      state.update(total);
      return Message.of(payment.user_id.getBytes(), Work.json(total));
    }
  }

  public static void main(String[] args) throws Exception {
    Job job = Job.of(args);
    Configuration config = new Configuration();
    config.setString("execution.checkpointing.dir", "file://" + job.storage());
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("jobmanager.bind-host", "127.0.0.1");
    StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(job.parallelism(), config);
    env.enableCheckpointing(10_000).setBufferTimeout(job.lingerMs());
    env.getConfig().enableObjectReuse();

    DataStream<Message> input = env.fromSource(
        KafkaSource.<Message>builder().setBootstrapServers(job.brokers()).setTopics(job.in()).setDeserializer(new Reader()).build(),
        WatermarkStrategy.noWatermarks(), "payments");
    DataStream<Message> output = switch (job.workload()) {
      case "copy" -> input;
      case "enrich" -> input.map(m -> Work.parse(m.value)).filter(Work::keep)
          .map(p -> Message.of(p.user_id.getBytes(), Work.json(Work.enrich(p))));
      case "totals" -> input.map(m -> Work.parse(m.value)).keyBy(p -> p.user_id).map(new Totals());
      default -> throw job.unknownWorkload();
    };
    String topic = job.out();
    KafkaRecordSerializationSchema<Message> writer = (m, context, time) -> new ProducerRecord<>(topic, m.key, m.value);
    output.sinkTo(KafkaSink.<Message>builder().setBootstrapServers(job.brokers()).setRecordSerializer(writer)
        .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE)
        .setProperty("linger.ms", String.valueOf(job.lingerMs())).setProperty("batch.size", Job.BATCH_BYTES).build());
    env.execute();
  }
}
