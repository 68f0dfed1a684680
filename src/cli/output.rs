//! `--output` and `--query` of the commands that `az aks safeguards` has too.

use anyhow::anyhow;
use model::text::printable;
use model::yaml;
use report::table_of;
use serde_json::Value;

use super::terminal;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    #[value(alias = "jsonc")]
    Json,
    #[value(alias = "yamlc")]
    Yaml,
    Tsv,
    None,
}

#[derive(clap::Args)]
pub struct Output {
    /// The result's format. All but the table have az's shape [default: table, or json with --query]
    #[arg(short, long, value_enum, ignore_case = true)]
    output: Option<Format>,
    /// A JMESPath expression that selects from the result, as in az
    #[arg(long, value_name = "JMESPATH", value_parser = Query::parse)]
    query: Option<Query>,
}

/// A JMESPath expression that is known to compile. It is kept as text, because a compiled one cannot be shared.
#[derive(Clone)]
pub struct Query(String);

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        jmespath::compile(text).map(|_| Self(text.into())).map_err(|error| error.reason.to_string())
    }

    fn search(&self, data: &Value) -> anyhow::Result<jmespath::Rcvar> {
        let found = jmespath::compile(&self.0).and_then(|expression| expression.search(data));
        found.map_err(|error| anyhow!("the query failed: {}", error.reason))
    }

    pub fn holds_for(&self, data: &Value) -> anyhow::Result<bool> {
        Ok(self.search(data)?.is_truthy())
    }
}

impl Output {
    /// For a command that has no data. As in az, it prints nothing in a format that is meant for programs.
    pub fn print_message(&self, message: &str) -> std::io::Result<()> {
        if self.query.is_none() && self.output.is_none_or(|format| format == Format::Table) {
            terminal::print(message)?;
        }
        Ok(())
    }

    /// `table` is the command's own table of all the data.
    pub fn print(&self, data: &Value, table: impl FnOnce() -> String) -> anyhow::Result<()> {
        let selected = match &self.query {
            Some(query) => serde_json::to_value(query.search(data)?)?,
            None => data.clone(),
        };
        let text = match self.output.unwrap_or(if self.query.is_some() { Format::Json } else { Format::Table }) {
            _ if selected.is_null() => String::new(),
            Format::Table if self.query.is_none() => table(),
            Format::Table => as_table(&selected),
            Format::Json => serde_json::to_string_pretty(&selected)?,
            Format::Yaml => yaml::to_string(&selected)?,
            Format::Tsv => rows(&selected).iter().map(|row| tsv_line(row) + "\n").collect(),
            Format::None => String::new(),
        };
        if !text.is_empty() {
            terminal::print(&text)?;
        }
        Ok(())
    }
}

fn rows(data: &Value) -> &[Value] {
    data.as_array().map_or(std::slice::from_ref(data), Vec::as_slice)
}

/// As in az, the fields of an object are in the order of their names.
fn tsv_line(row: &Value) -> String {
    let cells: Vec<String> = match row {
        Value::Array(items) => items.iter().map(cell).collect(),
        Value::Object(fields) => {
            let mut names: Vec<&String> = fields.keys().collect();
            names.sort();
            names.into_iter().map(|name| cell(&fields[name])).collect()
        }
        Value::Bool(value) => vec![value.to_string()],
        scalar => vec![cell(scalar)],
    };
    cells.join("\t")
}

/// These are az's spellings, which scripts compare with. It prints a nested list as its length.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => printable(text).into_owned(),
        Value::Array(items) => items.len().to_string(),
        Value::Object(_) => String::new(),
    }
}

fn as_table(data: &Value) -> String {
    let mut columns: Vec<String> = Vec::new();
    let mut cells: Vec<Vec<(String, String)>> = Vec::new();
    for row in rows(data) {
        let fields: Vec<(String, &Value)> = match row {
            Value::Object(fields) => fields.iter().map(|(name, value)| (name.to_uppercase(), value)).collect(),
            Value::Array(items) => (1..).map(|number| format!("COLUMN{number}")).zip(items).collect(),
            scalar => vec![("RESULT".into(), scalar)],
        };
        // As in az, a table leaves out whatever is nested.
        let is_scalar = |value: &Value| !(value.is_null() || value.is_array() || value.is_object());
        let scalars = fields.into_iter().filter(|(_, value)| is_scalar(value));
        let row: Vec<(String, String)> = scalars.map(|(name, value)| (name, cell(value))).collect();
        for (name, _) in &row {
            if !columns.contains(name) {
                columns.push(name.clone());
            }
        }
        cells.push(row);
    }
    let in_columns = |row: &Vec<(String, String)>| -> Vec<String> {
        let cell_in = |column: &String| row.iter().find(|(name, _)| name == column).map(|(_, text)| text.clone());
        columns.iter().map(|column| cell_in(column).unwrap_or_default()).collect()
    };
    table_of(columns.iter().map(String::as_str).collect(), cells.iter().map(in_columns))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tsv_is_spelt_as_in_az() {
        let lines = |data: Value| rows(&data).iter().map(tsv_line).collect::<Vec<_>>();
        assert_eq!(lines(json!({"c": [1, 2], "b": {"x": 1}, "a": true, "d": null})), ["True\t\t2\tNone"]);
        assert_eq!(lines(json!([["a", 1], "b\tc", false])), ["a\t1", "b\\tc", "false"]);
    }
}
