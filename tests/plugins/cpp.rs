//! C++, with its standard library and without exceptions.

use serde_json::json;

use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE};

#[test]
fn a_new_project_runs_as_it_is() {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "my_redact", "--lang", "cpp"]).exits(DONE).says("plugin.cpp");
    let run = scratch.run_source(&["--plugin", "my_redact"], "é 42🍎\n\n").exits(DONE);
    assert_eq!(run.rows(), [json!({"my_redact": "é ##🍎"}), json!({"my_redact": ""})]);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
}

#[test]
fn the_standard_library_works_and_rejects_a_record_where_it_would_throw() {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "total", "--lang", "cpp"]).exits(DONE);
    scratch.put("total/twice.c", "int twice(int new) { return 2 * new; }");
    scratch.put(
        "total/plugin.cpp",
        r#"#include <numeric>
        #include <regex>
        #include <sstream>
        #include <vector>
        #include "generated/plugin.h"
        extern "C" int twice(int);
        static const std::regex word("[^ ]+");
        bool exports_functions_total(plugin_string_t *text, plugin_string_t *result, plugin_string_t *) {
          std::string line(text->ptr, text->ptr + text->len);
          plugin_string_free(text);
          std::vector<int> numbers;
          for (std::sregex_iterator it(line.begin(), line.end(), word), end; it != end; ++it) {
            numbers.push_back(std::stoi(it->str()));
          }
          std::ostringstream sum;
          sum << twice(std::accumulate(numbers.begin(), numbers.end(), 0)) << line.ends_with("3");
          plugin_string_dup(result, sum.str().c_str());
          return true;
        }"#,
    );
    let run = scratch.run_source(&["--plugin", "total"], "1 2 3\n1 x\n20\n").exits(SOME_REJECTED);
    assert_eq!(
        run.says("total: trapped").rows(),
        [json!({"total": "121"}), json!({"total": "400"})]
    );
}

#[test]
fn a_throw_does_not_compile() {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "p", "--lang", "cpp"]).exits(DONE);
    scratch.put("p/more.cc", "\nvoid fail() { throw 1; }");
    scratch.plugin(&["build", "p"]).exits(UNUSABLE).says("more.cc:2:").says("exceptions disabled");
}
