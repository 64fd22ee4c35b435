//! Rows as a table of text, drawn as Spark draws it.

use arrow::array::RecordBatch;
use unicode_width::UnicodeWidthStr;
use wasmhost_core::Result;
use wasmhost_functions::print::{Style, nullable};

/// The cells of the first `max` rows.
pub fn cells(table: &RecordBatch, max: usize) -> Result<Vec<Vec<String>>> {
    let printers = table.columns().iter().map(|column| nullable(column, Style::Console));
    let printers = printers.collect::<Result<Vec<_>>>()?;
    let cell = |row: usize, print: &dyn Fn(usize, &mut Vec<u8>)| {
        let mut text = Vec::new();
        print(row, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    };
    Ok((0..table.num_rows().min(max))
        .map(|row| printers.iter().map(|print| cell(row, print)).collect())
        .collect())
}

/// With `widest`, longer cells are cut and all are set to the right. Without it, to the left.
pub fn draw(names: &[String], rows: &[Vec<String>], widest: Option<usize>) -> String {
    let header = names.iter().map(|name| shown(name, None)).collect();
    let body = rows.iter().map(|row| row.iter().map(|cell| shown(cell, widest)).collect());
    let lines: Vec<Vec<String>> = [header].into_iter().chain(body).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].width()).fold(3, usize::max);
    let widths: Vec<usize> = (0..names.len()).map(width).collect();

    let rule =
        widths.iter().fold("+".to_owned(), |rule, width| rule + &"-".repeat(*width) + "+") + "\n";
    let mut text = rule.clone();
    for (number, line) in lines.iter().enumerate() {
        for (cell, width) in line.iter().zip(&widths) {
            let padding = " ".repeat(width - cell.width());
            text.extend(if widest.is_some() {
                ["|", &padding, cell]
            } else {
                ["|", cell, &padding]
            });
        }
        text += "|\n";
        if number == 0 {
            text += &rule;
        }
    }
    text + &rule
}

/// Control characters are spelled out, so that data cannot steer the terminal.
fn shown(cell: &str, widest: Option<usize>) -> String {
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    let text: String = cell.chars().map(escape).collect();
    match widest.filter(|widest| text.chars().count() > *widest) {
        Some(widest @ 4..) => text.chars().take(widest - 3).chain("...".chars()).collect(),
        Some(widest) => text.chars().take(widest).collect(),
        None => text,
    }
}
