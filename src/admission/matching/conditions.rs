//! `matchConditions`, evaluated where there is no API server to do it.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program, RuntimeOptions, Value, extensions};
use k8s_openapi::api::admissionregistration::v1::MatchCondition;

use crate::config::ConfigError;

/// In place of the API server's cost limit.
const MAX_ITERATIONS: u64 = 1_000_000;
const MAX_LENGTH: usize = 8 << 10;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    let libraries = [
        extensions::strings,
        extensions::lists,
        extensions::sets,
        extensions::network,
        extensions::two_var_comprehensions,
    ];
    for library in libraries {
        // Adding fails only for a name that is taken, and these libraries share none.
        _ = environment.add_extension(library);
    }
    environment.into()
});

#[derive(Debug, thiserror::Error)]
#[error("the match condition {name:?} cannot be evaluated: {problem}")]
pub struct ConditionError {
    name: String,
    problem: String,
}

pub struct Conditions(Vec<(String, Program)>);

impl Conditions {
    pub fn compile(conditions: &[MatchCondition]) -> Result<Self, ConfigError> {
        let compile = |(index, condition): (usize, &MatchCondition)| {
            let invalid = |problem: String| ConfigError::new(format!("matchConditions[{index}].expression"), problem);
            if condition.expression.len() > MAX_LENGTH {
                return Err(invalid(format!("is longer than {} KiB", MAX_LENGTH >> 10)));
            }
            let program = ENVIRONMENT.compile(&condition.expression).map_err(|errors| {
                let first = errors.errors.first().map_or("", |error| &error.msg);
                invalid(format!("is not valid CEL: {first}"))
            })?;
            Ok((condition.name.clone(), program))
        };
        conditions.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// As in the API server, one that is false wins over one that fails.
    pub fn hold<'r>(&self, request_json: impl FnOnce() -> &'r str) -> Result<bool, ConditionError> {
        if self.0.is_empty() {
            return Ok(true);
        }
        let mut request: serde_json::Value = serde_json::from_str(request_json()).unwrap_or_default();
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for name in ["object", "oldObject"] {
            context.add_variable_from_value(name, to_cel(request[name].take()));
        }
        context.add_variable_from_value("request", to_cel(request));
        let mut result = Ok(true);
        for (name, program) in &self.0 {
            let problem = match program.execute(&context) {
                Ok(Value::Bool(true)) => continue,
                Ok(Value::Bool(false)) => return Ok(false),
                Ok(_) => "it is not boolean".into(),
                Err(error) => error.to_string(),
            };
            result = result.and(Err(ConditionError { name: name.clone(), problem }));
        }
        result
    }
}

/// Not through serde, which would make every whole number unsigned.
fn to_cel(value: serde_json::Value) -> Value {
    match value {
        serde_json::Value::Null => Value::Null,
        serde_json::Value::Bool(value) => value.into(),
        serde_json::Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Value::Int)
        }
        serde_json::Value::String(text) => text.into(),
        serde_json::Value::Array(items) => items.into_iter().map(to_cel).collect::<Vec<Value>>().into(),
        serde_json::Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, to_cel(value)));
            fields.collect::<std::collections::HashMap<String, Value>>().into()
        }
    }
}
