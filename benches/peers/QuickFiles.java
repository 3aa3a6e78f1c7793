import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * Without its native library, Hadoop starts a chmod process for every file that it writes. A real installation has the
 * library, so Spark's checkpoints are spared that here.
 */
public class QuickFiles extends LocalFileSystem {
  public QuickFiles() {
    super(new RawLocalFileSystem() {
      @Override
      public void setPermission(Path path, FsPermission permission) {}
    });
  }
}
