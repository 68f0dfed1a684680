//! `matchConditions`, evaluated where there is no API server to do it.

use std::sync::{Arc, LazyLock};

use cel::common::ast::IdedExpr;
use cel::{Context, Env, RuntimeOptions, Value, extensions};
use k8s_openapi::api::admissionregistration::v1::MatchCondition;

use super::cost;
use crate::config::ConfigError;

/// With the budget for memory in `cost`, this stands in for the API server's cost limit.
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
        cost::library,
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

pub struct Conditions(Vec<(String, IdedExpr)>);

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
            let mut expression = program.expression().clone();
            cost::add_charges(&mut expression);
            Ok((condition.name.clone(), expression))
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
        context.set_interrupt(&cost::is_exhausted);
        let mut result = Ok(true);
        for (name, expression) in &self.0 {
            let problem = match cost::within_budget(|| context.resolve(expression)) {
                Ok(Ok(Value::Bool(true))) => continue,
                Ok(Ok(Value::Bool(false))) => return Ok(false),
                Ok(Ok(_)) => "it is not boolean".into(),
                Ok(Err(error)) => error.to_string(),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(expression: &str) -> Result<bool, String> {
        let conditions = Conditions::compile(&[MatchCondition { name: "a".into(), expression: expression.into() }]);
        let items: Vec<_> = (0..2000).map(|index| serde_json::json!({"name": format!("c{index}")})).collect();
        let request = serde_json::json!({"object": {"text": "line\n".repeat(40_000), "items": items}}).to_string();
        conditions.unwrap().hold(|| &request).map_err(|error| error.problem)
    }

    #[test]
    fn no_way_of_building_values_escapes_the_cost_limit() {
        let steps = ["x+x+x+x+x+x+x+x", "[x,x,x,x,x,x,x,x]", "{1:x,2:x,3:x,4:x,5:x,6:x,7:x,8:x}", "x.replace('',x)"];
        let grown = steps.map(|step| format!("['aaaaaaaaaaaaaaaa']{}", format!(".map(x,{step})").repeat(11)));
        let others = [
            "object.text.replace('', object.text)",
            "object.items.map(c, c.name).join(object.text)",
            "object.items.map(c, object)",
            "object.items.transformMap(i, c, object.text)",
            "object.items.map(c, lists.range(100000))",
            "object.items.map(c, optional.of(object.text))",
            "object.items.filter(c, object.?text.hasValue())",
        ];
        for expression in grown.iter().map(String::as_str).chain(others) {
            let problem = evaluate(&format!("size({expression}) > 0 || true")).unwrap_err();
            assert!(problem.contains("cost limit"), "{expression}: {problem}");
        }
    }

    #[test]
    fn ordinary_expressions_on_a_large_object_stay_within_it() {
        for expression in [
            "object.items.all(c, size(object.items) > 0 && object.items[0].name + c.name != '')",
            "object.items.filter(c, c.name.startsWith('c1')).map(c, c.name).join(', ').contains('c10, ')",
            "object.items.exists_one(c, c.name == 'c7') && size(object.text.split('\\n')) == 40001",
            "object.text.replace('line', 'row').startsWith('row') && object.?none.orValue([1]) == [1]",
            "object.items.transformMap(i, c, c.name)[3] == 'c3' && sets.contains([1, 2], [1])",
            "size(object.text.replace('absent', object.text)) == size(object.text)",
            "[3, 1].sortBy(n, n) == [1, 3] && [?optional.none(), 1] == [1]",
        ] {
            assert_eq!(evaluate(expression), Ok(true), "{expression}");
        }
    }
}
