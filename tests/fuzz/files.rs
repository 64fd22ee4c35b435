//! Files of each format, through a real source, and the options of a source that have a syntax of their own.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use wasmhost_connectors::{Connectors, Registry};
use wasmhost_core::connector::{Poll, Source, Watch};
use wasmhost_core::declaration::Setting;
use wasmhost_engine::{Control, Diagnostics, Engine, Job, path_or_url, secrets};
use wasmhost_sql::job::Job as Script;

use crate::{Target, among_tests, choose, unless_refused, validate};

const FLAT: &str =
    "id INT, name STRING, price DECIMAL(8, 2), day DATE, at TIMESTAMP, yes BOOLEAN, x DOUBLE";
const NESTED: &str = "more STRUCT<list: ARRAY<INT>, map: MAP<STRING, DOUBLE>>";
const CSV: &str = "id,name,price,day,at,yes,x\r\n1,\"a, \"\"b\"\"\nc\",1.50,2024-02-29,2024-02-29 13:45:30,true,1e3\r\n2,é🍎,,,,,\r\n";
const JSON: &str = r#"{"id":1,"name":"a\u00e9\n","price":1.5e1,"day":"2024-02-29","at":"2024-02-29T13:45:30+01:00","yes":true,"more":{"list":[1,null],"map":{"k":0.5}}}"#;

struct Format {
    /// The ways to declare it, in which `FLAT` and `NESTED` stand for those columns.
    sources: &'static [&'static str],
    files: fn() -> Vec<Vec<u8>>,
}

const FORMATS: [Format; 6] = [
    Format {
        sources: &[
            "(FLAT) USING csv OPTIONS (",
            "(FLAT) USING csv OPTIONS (header = false, nullPadding = true, comment = '#',",
            r"(FLAT) USING csv OPTIONS (locale = 'de-DE', escape = '\\', multiLine = false,",
            "(FLAT) USING csv OPTIONS (encoding = 'shift_jis', skipRows = 1, maxRecordBytes = 64,",
            "USING csv OPTIONS (",
        ],
        files: || vec![CSV.into(), CSV.replace(',', ";").into()],
    },
    Format {
        sources: &[
            "(FLAT, NESTED) USING json OPTIONS (",
            "(FLAT, rest STRING) USING json OPTIONS (rescuedDataColumn = 'rest', multiLine = true,",
            "(FLAT) USING json OPTIONS (timestampFormat = 'epochMillis', maxRecordBytes = 64,",
        ],
        files: || vec![format!("{JSON}\n{JSON}\n").into(), format!("[\n{JSON},\n{JSON}]").into()],
    },
    Format {
        sources: &[
            "USING text OPTIONS (",
            "USING text OPTIONS (lineSep = ';;', maxRecordBytes = 16,",
            "USING text OPTIONS (wholetext = true, encoding = 'utf-16le',",
        ],
        files: || vec![CSV.into()],
    },
    Format {
        sources: &[
            "(id INT, total DECIMAL(10, 2), placed TIMESTAMP, tags ARRAY<STRING>) USING json
             OPTIONS (format = 'debezium-json', decimalEncoding = 'base64', timestampUnit = 'microseconds',",
            "(id INT, total DOUBLE, placed STRING, PRIMARY KEY (id)) USING json OPTIONS (format = 'debezium-json',",
        ],
        files: || {
            let recorded = ["plain", "with-schema"].map(|it| among_tests(&format!("debezium/recorded/{it}/orders.tsv")));
            let events = recorded.map(|path| fs::read_to_string(path).unwrap()).concat();
            events.lines().map(|line| line.rsplit('\t').next().unwrap().into()).collect()
        },
    },
    Format {
        sources: &["(FLAT, NESTED) USING parquet OPTIONS (", "USING parquet OPTIONS ("],
        files: || {
            let foreign = fs::read_dir(among_tests("files/foreign")).unwrap().map(|it| it.unwrap().path());
            foreign.map(|path| fs::read(path).unwrap()).chain([own_file("parquet")]).collect()
        },
    },
    Format {
        sources: &["(FLAT, NESTED) USING avro OPTIONS (", "USING avro OPTIONS ("],
        files: || vec![own_file("avro")],
    },
];

pub fn target<const FORMAT: usize>() -> Target {
    Target {
        seeds: || {
            let Format { sources, files } = FORMATS[FORMAT];
            let for_each =
                |file: Vec<u8>| (0..sources.len() as u8).map(move |it| [&[it], &*file].concat());
            files().into_iter().flat_map(for_each).collect()
        },
        run: |input| {
            let (source, content) = choose(FORMATS[FORMAT].sources, input);
            read(source, "a", content);
        },
    }
}

/// Each with a good value. The last is the name of a partition's folder instead.
const SYNTAXES: [(&str, &str); 7] = [
    (
        "kafka.sasl.jaas.config",
        r#"org.apache.kafka.common.security.plain.PlainLoginModule required username="a" password="b\"c";"#,
    ),
    ("startingOffsets", r#"{"t":{"0":-2,"1":17}}"#),
    ("startingTimestamp", "2024-02-29 13:45:30"),
    ("timestampFormat", "yyyy-MM-dd'T'HH:mm[:ss][.SSS]XXX"),
    ("idleTimeout", "5 seconds"),
    ("schemaRegistryUrl", "https://user:secret@registry.invalid/a?password=b"),
    ("", "day=2024-02-29/name=a%2Fb"),
];

pub const OPTIONS: Target = Target {
    seeds: || {
        SYNTAXES
            .iter()
            .zip(0..)
            .map(|((_, value), it)| [&[it], value.as_bytes()].concat())
            .collect()
    },
    run: |input| {
        let ((option, _), value) = choose(&SYNTAXES, input);
        let value = String::from_utf8_lossy(value);
        match *option {
            // It must lead nowhere, so it is only masked and taken apart.
            "schemaRegistryUrl" => {
                _ = (secrets::mask_credentials(&value), path_or_url(Path::new(""), &*value))
            }
            "" if value.starts_with('/') || value.contains("..") => {}
            "" => _ = read("(FLAT) USING json OPTIONS (", &format!("{value}/a"), b"{}"),
            _ => {
                let kafka = "(FLAT) USING kafka
                    OPTIONS (kafka.bootstrap.servers = '127.0.0.1:1', subscribe = 't', format = 'json',";
                source(kafka, Setting::new(option, &value));
            }
        }
    },
};

fn declaration(source: &str) -> String {
    format!("CREATE SOURCE s {}", source.replace("FLAT", FLAT).replace("NESTED", NESTED))
}

/// `text` ends within its options, and `last` is the last of those.
fn source(text: &str, last: Setting) -> Option<Box<dyn Source>> {
    let (registry, diagnostics) = (Registry::default(), &mut Diagnostics::default());
    let script = Script::parse(&format!("{} last = 0)", declaration(text)), &|_| None, diagnostics);
    let mut declared = script.unwrap().declarations.remove(0);
    *declared.options.last_mut().unwrap() = last;
    registry.resolve(&mut declared);
    Connectors::new(&registry, Path::new(""), "job").source(&declared, diagnostics)
}

/// Makes it the only file in the folder `in`, and so old that it has settled.
fn put(name: &str, content: &[u8]) -> std::io::Result<()> {
    let path = Path::new("in").join(name);
    _ = fs::remove_dir_all("in");
    fs::create_dir_all(path.parent().unwrap())?;
    fs::write(&path, content)?;
    File::open(path)?.set_modified(SystemTime::UNIX_EPOCH)
}

/// Reads a file as a job does, and then its records as a retry does. Gives its last rows.
pub fn read(text: &str, name: &str, content: &[u8]) -> Option<RecordBatch> {
    put(name, content).ok()?;
    let (mut source, mut last) = (source(text, Setting::new("path", "in"))?, None);
    unless_refused(
        source.open(Default::default(), &Watch { once: true, control: Control::default() }),
    )?;
    if unless_refused(source.poll())? != Poll::Ready {
        return None;
    }
    while let Some(taken) = unless_refused(source.next_chunk())? {
        let rows = unless_refused(taken.chunk.decode())?.rows;
        let originals = taken.chunk.originals(&Vec::from_iter(0..rows.num_rows().min(8)));
        let again = unless_refused(source.decode_again(&originals))?.rows;
        rows.columns().iter().chain(again.columns()).for_each(|column| validate(column));
        last = Some(rows);
    }
    last
}

fn own_file(format: &str) -> Vec<u8> {
    put("a", format!("{JSON}\n{JSON}\n").as_bytes()).unwrap();
    let mut job = Job::new(
        "seed",
        format!(
            "{} path = 'in'); CREATE SINK o USING {format} OPTIONS (path = 'out', compression = 'none');
             INSERT INTO o SELECT * FROM s",
            declaration(FORMATS[1].sources[0])
        ),
    );
    job.options.once = true;
    ["out", ".wasmhost"].into_iter().for_each(|folder| _ = fs::remove_dir_all(folder));
    Engine::default().prepare(&job).unwrap().run(&Control::default()).unwrap();
    let mut files = fs::read_dir("out").unwrap().map(|it| it.unwrap().path());
    fs::read(files.find(|it| it.is_file()).unwrap()).unwrap()
}
