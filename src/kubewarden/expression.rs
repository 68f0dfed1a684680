//! A group's expression: the boolean part of CEL, in which a member that fails is neither true nor false.

use model::text::did_you_mean;

const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub enum Expression {
    Constant(bool),
    /// An index into the names that it was parsed with.
    Member(usize),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// Each operand after the first comes with whether its operator is `!=`.
    Comparison(Box<Self>, Vec<(bool, Self)>),
}

impl Expression {
    pub fn parse(text: &str, members: &[&str]) -> Result<Self, String> {
        let mut parser = Parser { text, rest: text, members };
        parser.skip(0);
        let expression = parser.any(0)?;
        if parser.rest.is_empty() { Ok(expression) } else { Err(parser.expected("&&, ||, == or !=")) }
    }

    /// Left to right, and no further than needed. `None` is unknown. An error from `ask` ends the evaluation.
    pub fn evaluate<E>(&self, ask: &mut impl FnMut(usize) -> Result<Option<bool>, E>) -> Result<Option<bool>, E> {
        match self {
            Self::Constant(value) => Ok(Some(*value)),
            Self::Member(index) => ask(*index),
            Self::Not(operand) => Ok(operand.evaluate(ask)?.map(|value| !value)),
            Self::All(operands) | Self::Any(operands) => {
                let settling = matches!(self, Self::Any(_));
                let mut result = Some(!settling);
                for operand in operands {
                    match operand.evaluate(ask)? {
                        Some(value) if value == settling => return Ok(Some(value)),
                        Some(_) => {}
                        None => result = None,
                    }
                }
                Ok(result)
            }
            Self::Comparison(first, rest) => {
                let mut result = first.evaluate(ask)?;
                for (is_negated, operand) in rest {
                    let Some(left) = result else { break };
                    result = operand.evaluate(ask)?.map(|right| (left == right) != *is_negated);
                }
                Ok(result)
            }
        }
    }
}

struct Parser<'p> {
    text: &'p str,
    rest: &'p str,
    members: &'p [&'p str],
}

impl Parser<'_> {
    fn any(&mut self, depth: usize) -> Result<Expression, String> {
        self.chain("||", Expression::Any, |parser| parser.chain("&&", Expression::All, |it| it.comparison(depth)))
    }

    fn chain(
        &mut self,
        operator: &str,
        combine: fn(Vec<Expression>) -> Expression,
        operand: impl Fn(&mut Self) -> Result<Expression, String>,
    ) -> Result<Expression, String> {
        let mut operands = vec![operand(self)?];
        while self.take(operator) {
            operands.push(operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { combine(operands) })
    }

    fn comparison(&mut self, depth: usize) -> Result<Expression, String> {
        let (first, mut rest) = (self.operand(depth)?, Vec::new());
        while let Some(operator) = ["==", "!="].into_iter().find(|operator| self.take(operator)) {
            rest.push((operator == "!=", self.operand(depth)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Comparison(first.into(), rest) })
    }

    fn operand(&mut self, depth: usize) -> Result<Expression, String> {
        if depth > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} levels deep"));
        } else if self.take("!") {
            return Ok(Expression::Not(self.operand(depth + 1)?.into()));
        } else if self.take("(") {
            let inner = self.any(depth + 1)?;
            return if self.take(")") { Ok(inner) } else { Err(self.expected("&&, ||, ==, != or )")) };
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || "\"'[{-".contains(c)) {
            return Err(format!("must be boolean, but has another kind of value at character {}", self.position()));
        }
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let word = &self.rest[..end];
        if word.is_empty() {
            return Err(self.expected("member(), true, false, ! or ("));
        }
        self.skip(end);
        match (word, self.members.iter().position(|member| *member == word)) {
            ("true" | "false", _) => Ok(Expression::Constant(word == "true")),
            (_, Some(index)) if self.take("(") && self.take(")") => Ok(Expression::Member(index)),
            (_, Some(_)) => Err(format!("must be boolean: call the member with no arguments, as {word}()")),
            (_, None) => Err(format!(
                "calls {word:?}, which is not a member in spec.policies.{}",
                did_you_mean(word, self.members.iter().copied())
            )),
        }
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.starts_with(token).then(|| self.skip(token.len())).is_some()
    }

    /// Passes `length` bytes, and the space and comments after them.
    fn skip(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start();
        while self.rest.starts_with("//") {
            self.rest = self.rest.split_once('\n').map_or("", |(_, after)| after).trim_start();
        }
    }

    fn position(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].chars().count() + 1
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.chars().next() {
            Some(found) => format!("does not parse: expected {what} at character {}, not {found:?}", self.position()),
            None => format!("does not parse: expected {what} at its end"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<bool> {
        let outcomes = [Some(true), Some(false), None];
        let expression = Expression::parse(text, &["yes", "no", "broken"]).unwrap();
        expression.evaluate(&mut |index| Ok::<_, ()>(outcomes[index])).unwrap()
    }

    #[test]
    fn operators_bind_as_in_cel() {
        assert_eq!(value("yes() || no() && no()"), Some(true));
        assert_eq!(value("no() && no() == no()"), Some(false));
        assert_eq!(value("!no() && no()"), Some(false));
        assert_eq!(value("// why\n yes ( ) != false == true // so"), Some(true));
    }

    #[test]
    fn a_failure_is_not_false() {
        for text in ["!broken()", "broken() == false", "yes() != broken()", "no() || broken()", "broken() && yes()"] {
            assert_eq!(value(text), None, "{text}");
        }
        assert_eq!((value("broken() || yes()"), value("broken() && no()")), (Some(true), Some(false)));
    }

    #[test]
    fn mistakes_are_named() {
        let deep = "(".repeat(100_000);
        for (text, expected) in [
            ("", "does not parse: expected member(), true, false, ! or ( at its end"),
            ("alice() & true", "does not parse: expected &&, ||, == or != at character 9, not '&'"),
            ("(alice()", "does not parse: expected &&, ||, ==, != or ) at its end"),
            ("1 + 1", "must be boolean, but has another kind of value at character 1"),
            ("alice", "must be boolean: call the member with no arguments, as alice()"),
            ("alise()", r#"calls "alise", which is not a member in spec.policies. Did you mean "alice"?"#),
            (&deep, "is nested more than 32 levels deep"),
        ] {
            assert_eq!(Expression::parse(text, &["alice"]).unwrap_err(), expected);
        }
    }
}
