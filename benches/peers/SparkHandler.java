import static org.apache.spark.sql.Encoders.BOOLEAN;
import static org.apache.spark.sql.Encoders.LONG;
import static org.apache.spark.sql.Encoders.STRING;
import static org.apache.spark.sql.Encoders.tuple;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.streaming.OutputMode;
import org.apache.spark.sql.streaming.StatefulProcessor;
import org.apache.spark.sql.streaming.TTLConfig;
import org.apache.spark.sql.streaming.TimeMode;
import org.apache.spark.sql.streaming.TimerValues;
import org.apache.spark.sql.streaming.ValueState;
import scala.Tuple2;
import scala.Tuple4;
import scala.Tuple5;
import scala.collection.Iterator;
import scala.jdk.javaapi.CollectionConverters;

/** The rule of Work.History in transformWithState, with one read and one write of state a call. */
public class SparkHandler
    extends StatefulProcessor<String, Tuple4<String, Long, Long, Long>, Tuple5<String, Long, Long, Boolean, Long>> {
  private static final long serialVersionUID = 1;
  private transient ValueState<Tuple2<Long, Long>> history;

  /** Grouping by the column, not by a function, spares each row a trip through objects before the shuffle. */
  static Dataset<Row> judge(Dataset<Row> payments) {
    return payments.select("user_id", "id", "amount", "sent_us")
        .groupBy("user_id").as(STRING(), tuple(STRING(), LONG(), LONG(), LONG()))
        .transformWithState(new SparkHandler(), TimeMode.None(), OutputMode.Update(), tuple(STRING(), LONG(), LONG(), BOOLEAN(), LONG()))
        .toDF("user_id", "id", "usual", "flagged", "sent_us");
  }

  @Override
  public void init(OutputMode outputMode, TimeMode timeMode) {
    history = getHandle().getValueState("history", tuple(LONG(), LONG()), TTLConfig.NONE());
  }

  @Override
  public Iterator<Tuple5<String, Long, Long, Boolean, Long>> handleInputRows(
      String user, Iterator<Tuple4<String, Long, Long, Long>> payments, TimerValues timers) {
    Tuple2<Long, Long> saved = history.get();
    long n = saved == null ? 0 : saved._1(), total = saved == null ? 0 : saved._2();
    List<Tuple5<String, Long, Long, Boolean, Long>> judged = new ArrayList<>(1);
    while (payments.hasNext()) {
      Tuple4<String, Long, Long, Long> payment = payments.next();
      long amount = payment._3(), usual = n == 0 ? amount : total / n;
      judged.add(new Tuple5<>(user, payment._2(), usual, amount > 2 * usual, payment._4()));
      n++;
      total += amount;
    }
    history.update(new Tuple2<>(n, total));
    return CollectionConverters.asScala(judged.iterator());
  }
}
