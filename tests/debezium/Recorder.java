import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/** Follows a database until it emits a message, and saves what Kafka Connect would have sent. */
public class Recorder {
  private static final List<String> TABLES = List.of("orders", "products");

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
                save(records, Path.of(arguments[0]));
                Runtime.getRuntime().halt(0);
              }
            })
        .build()
        .run();
    System.exit(1);
  }

  private static void save(List<SourceRecord> records, Path folder) {
    try {
      save(records, folder.resolve("with-schema"), true);
      save(records, folder.resolve("plain"), false);
    } catch (IOException cause) {
      throw new IllegalStateException(cause);
    }
  }

  /** A line for each message: its key, a tab and its value. Other topics give their first only. */
  private static void save(List<SourceRecord> records, Path folder, boolean withSchema)
      throws IOException {
    JsonConverter json = new JsonConverter();
    json.configure(Map.of("schemas.enable", withSchema), false);
    Map<String, List<String>> files = new TreeMap<>();
    List<String> seen = new ArrayList<>();
    for (SourceRecord record : records) {
      String topic = record.topic();
      String table = topic.substring(topic.lastIndexOf('.') + 1);
      if (TABLES.contains(table) || !seen.contains(topic)) {
        String key = text(json.fromConnectData(topic, record.keySchema(), record.key()));
        String value = text(json.fromConnectData(topic, record.valueSchema(), record.value()));
        String file = TABLES.contains(table) ? table : "others";
        files.computeIfAbsent(file, name -> new ArrayList<>()).add(key + "\t" + value);
      }
      seen.add(topic);
    }
    Files.createDirectories(folder);
    for (var file : files.entrySet()) {
      Files.write(folder.resolve(file.getKey() + ".tsv"), file.getValue());
    }
  }

  private static String text(byte[] json) {
    return json == null ? "null" : new String(json, StandardCharsets.UTF_8);
  }
}
