import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.sql.Row;

/** Upserts a partition of totals as the bare client does: prepared, over arrays, in key order, on a kept connection. */
public record Upserts(String url, String table) implements ForeachPartitionFunction<Row> {
  private static final int STATEMENT_ROWS = 10_000;
  private static final Queue<PreparedStatement> IDLE = new ConcurrentLinkedQueue<>();

  @Override
  public void call(Iterator<Row> partition) throws SQLException {
    List<Row> rows = new ArrayList<>();
    partition.forEachRemaining(rows::add);
    rows.sort(Comparator.comparing(row -> row.getString(0)));

    PreparedStatement upsert = IDLE.poll();
    if (upsert == null) upsert = prepare();
    for (int start = 0; start < rows.size(); start += STATEMENT_ROWS) {
      List<Row> batch = rows.subList(start, Math.min(start + STATEMENT_ROWS, rows.size()));
      upsert.setObject(1, batch.stream().map(row -> row.getString(0)).toArray(String[]::new));
      for (int column = 1; column < 4; column++) upsert.setObject(column + 1, longs(batch, column));
      upsert.executeUpdate();
    }
    IDLE.add(upsert);
  }

  private static long[] longs(List<Row> rows, int column) {
    return rows.stream().mapToLong(row -> row.getLong(column)).toArray();
  }

  private PreparedStatement prepare() throws SQLException {
    URI uri = URI.create(url);
    String[] login = uri.getUserInfo().split(":", 2);
    String address = "jdbc:postgresql://" + uri.getHost() + ":" + uri.getPort() + uri.getPath() + "?prepareThreshold=1";
    Connection connection = DriverManager.getConnection(address, login[0], login.length > 1 ? login[1] : "");
    return connection.prepareStatement("INSERT INTO " + table
        + " SELECT unnest(?::text[]), unnest(?::int8[]), unnest(?::int8[]), unnest(?::int8[])"
        + " ON CONFLICT (user_id) DO UPDATE SET n = excluded.n, total = excluded.total, sent_us = excluded.sent_us");
  }
}
