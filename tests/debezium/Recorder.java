import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Follows a database until it emits a message, and saves what Kafka Connect would have sent. Its
 * arguments are a folder and the files to write there, each as FORM/TABLE and perhaps -REMARK.
 */
public class Recorder {
  public static void main(String[] arguments) throws Exception {
    Properties settings = new Properties();
    settings.load(System.in);
    List<SourceRecord> records = new ArrayList<>();
    DebeziumEngine.create(Connect.class)
        .using(settings)
        .notifying(
            (ChangeEvent<SourceRecord, SourceRecord> event) -> {
              records.add(event.value());
              if (event.value().topic().endsWith(".message")) {
                for (String file : List.of(arguments).subList(1, arguments.length)) {
                  save(records, Path.of(arguments[0], file + ".tsv"));
                }
                Runtime.getRuntime().halt(0);
              }
            })
        .build()
        .run();
    System.exit(1);
  }

  /** A line for each message: its key, a tab and its value. */
  private static void save(List<SourceRecord> records, Path file) {
    String form = file.getParent().getFileName().toString();
    String table = file.getFileName().toString().split("[-.]")[0];
    JsonConverter json = new JsonConverter();
    json.configure(
        Map.of(
            "schemas.enable", !form.equals("plain"),
            "replace.null.with.default", !form.equals("with-nulls")),
        false);
    List<String> lines = new ArrayList<>();
    Set<String> seen = new HashSet<>();
    for (SourceRecord record : records) {
      String topic = record.topic();
      // Each topic that is no table's gives its first message to `others`.
      boolean isOther = !topic.contains(".public.") && seen.add(topic);
      if (table.equals("others") ? isOther : topic.endsWith("." + table)) {
        String key = text(json.fromConnectData(topic, record.keySchema(), record.key()));
        String value = text(json.fromConnectData(topic, record.valueSchema(), record.value()));
        lines.add(key + "\t" + value);
      }
    }
    try {
      Files.createDirectories(file.getParent());
      Files.write(file, lines);
    } catch (IOException cause) {
      throw new IllegalStateException(cause);
    }
  }

  private static String text(byte[] json) {
    return json == null ? "null" : new String(json, StandardCharsets.UTF_8);
  }
}
