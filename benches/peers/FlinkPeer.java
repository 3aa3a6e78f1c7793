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
import org.apache.flink.connector.kafka.sink.KafkaSinkBuilder;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.KafkaSourceBuilder;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Flink's DataStream API, with state on the heap or in RocksDB. The linger is also the network buffer timeout. */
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

  static class Unusual extends KeyedProcessFunction<String, Work.Payment, Message> {
    private static final long serialVersionUID = 1;
    private transient ValueState<Work.History> state;

    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("history", Work.History.class));
    }

    public void processElement(Work.Payment payment, Context context, Collector<Message> out) throws Exception {
      Work.History history = state.value();
      if (history == null) history = new Work.History();
      Work.Judged judged = history.judge(payment);
      state.update(history);
      out.collect(Message.of(payment.user_id.getBytes(), Work.json(judged)));
    }
  }

  static <T> KafkaSource<T> source(Job job, KafkaRecordDeserializationSchema<T> reader) {
    KafkaSourceBuilder<T> source = KafkaSource.<T>builder().setBootstrapServers(job.brokers()).setTopics(job.in());
    job.consumerSettings().forEach(source::setProperty);
    return source.setDeserializer(reader).build();
  }

  private static KafkaSink<Message> sink(Job job) {
    String topic = job.out();
    KafkaRecordSerializationSchema<Message> writer = (m, context, time) -> new ProducerRecord<>(topic, m.key, m.value);
    KafkaSinkBuilder<Message> sink = KafkaSink.<Message>builder().setBootstrapServers(job.brokers()).setRecordSerializer(writer);
    job.producerSettings().forEach(sink::setProperty);
    if (job.exactlyOnceMs().isEmpty()) return sink.setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE).build();
    return sink.setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE).setTransactionalIdPrefix(topic).build();
  }

  private static DataStream<Message> messages(Job job, StreamExecutionEnvironment env) {
    return env.fromSource(source(job, new Reader()), WatermarkStrategy.noWatermarks(), "payments");
  }

  private static DataStream<Work.Payment> payments(Job job, StreamExecutionEnvironment env) {
    return messages(job, env).map(m -> Work.parse(m.value));
  }

  public static void main(String[] args) throws Exception {
    Job job = Job.of(args);
    Configuration config = new Configuration();
    config.setString("execution.checkpointing.dir", "file://" + job.storage());
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("jobmanager.bind-host", "127.0.0.1");
    if (job.usesRocksDb()) {
      config.setString("state.backend.type", "rocksdb");
      config.setString("execution.checkpointing.incremental", "true");
      config.setString("taskmanager.memory.managed.size", "2g");
    }
    StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(job.parallelism(), config);
    env.enableCheckpointing(job.exactlyOnceMs().orElse(10_000L)).setBufferTimeout(job.lingerMs());
    env.getConfig().enableObjectReuse();

    DataStream<Message> output = switch (job.workload()) {
      case "copy" -> messages(job, env);
      case "enrich" -> payments(job, env).filter(Work::keep)
          .map(p -> Message.of(p.user_id.getBytes(), Work.json(Work.enrich(p))));
      case "totals" -> payments(job, env).keyBy(p -> p.user_id).map(new Totals());
      case "handler" -> payments(job, env).keyBy(p -> p.user_id).process(new Unusual());
      case "windowed" -> FlinkWindows.counts(job, env);
      default -> throw job.unknownWorkload();
    };
    output.sinkTo(sink(job));
    env.execute();
  }
}
