//! A group's expression: the boolean part of CEL, in which a member that fails is neither true nor false.

use model::text::did_you_mean;

const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub(crate) enum Expression {
    Constant(bool),
    /// An index into the member names that the expression was parsed with.
    Member(usize),
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
    /// A chain such as `a() == b() != c()`, which is evaluated from the left.
    Comparison(Box<Self>, Vec<(Comparator, Self)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparator {
    Equal,
    NotEqual,
}

/// Each message follows the name of the field, `spec.expression`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ExpressionError {
    #[error("does not parse: expected {expected} at character {position}, not {found:?}")]
    UnexpectedCharacter { expected: &'static str, position: usize, found: char },
    #[error("does not parse: expected {expected} at its end")]
    UnexpectedEnd { expected: &'static str },
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("must be boolean, but has another kind of value at character {position}")]
    NotBoolean { position: usize },
    #[error("must be boolean: call the member with no arguments, as {name}()")]
    NotACall { name: String },
    #[error("calls {name:?}, which is not a member in spec.policies.{hint}")]
    UnknownMember { name: String, hint: String },
}

type ParseResult = Result<Expression, ExpressionError>;

impl Expression {
    pub(crate) fn parse(text: &str, members: &[&str]) -> ParseResult {
        let mut parser = Parser { text, rest: text, members };
        parser.advance(0);
        let expression = parser.or(0)?;
        if parser.rest.is_empty() { Ok(expression) } else { Err(parser.expected("&&, ||, == or !=")) }
    }

    /// Evaluates from left to right, and runs no more members than it needs. `None` is the value of a member that
    /// failed, and of an expression that depends on one. An error from `run_member` ends the evaluation.
    pub(crate) fn evaluate<E>(
        &self,
        run_member: &mut impl FnMut(usize) -> Result<Option<bool>, E>,
    ) -> Result<Option<bool>, E> {
        match self {
            Self::Constant(value) => Ok(Some(*value)),
            Self::Member(index) => run_member(*index),
            Self::Not(operand) => Ok(operand.evaluate(run_member)?.map(|value| !value)),
            Self::And(operands) | Self::Or(operands) => {
                // One true decides `||` and one false decides `&&`, even after an operand that failed.
                let deciding_value = matches!(self, Self::Or(_));
                let mut result = Some(!deciding_value);
                for operand in operands {
                    match operand.evaluate(run_member)? {
                        Some(value) if value == deciding_value => return Ok(Some(value)),
                        Some(_) => {}
                        None => result = None,
                    }
                }
                Ok(result)
            }
            Self::Comparison(first, rest) => {
                let mut result = first.evaluate(run_member)?;
                for (comparator, operand) in rest {
                    let Some(left) = result else { break };
                    result = operand.evaluate(run_member)?.map(|right| match comparator {
                        Comparator::Equal => left == right,
                        Comparator::NotEqual => left != right,
                    });
                }
                Ok(result)
            }
        }
    }
}

/// A recursive descent parser, with a method for each level of precedence.
struct Parser<'p> {
    text: &'p str,
    /// The end of `text` that has not been read yet.
    rest: &'p str,
    members: &'p [&'p str],
}

impl Parser<'_> {
    fn or(&mut self, depth: usize) -> ParseResult {
        let mut operands = vec![self.and(depth)?];
        while self.consume("||") {
            operands.push(self.and(depth)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { Expression::Or(operands) })
    }

    fn and(&mut self, depth: usize) -> ParseResult {
        let mut operands = vec![self.comparison(depth)?];
        while self.consume("&&") {
            operands.push(self.comparison(depth)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { Expression::And(operands) })
    }

    fn comparison(&mut self, depth: usize) -> ParseResult {
        let first = self.operand(depth)?;
        let mut rest = Vec::new();
        while let Some(comparator) = self.comparator() {
            rest.push((comparator, self.operand(depth)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Comparison(first.into(), rest) })
    }

    fn comparator(&mut self) -> Option<Comparator> {
        if self.consume("==") {
            Some(Comparator::Equal)
        } else if self.consume("!=") {
            Some(Comparator::NotEqual)
        } else {
            None
        }
    }

    fn operand(&mut self, depth: usize) -> ParseResult {
        if depth > MAX_DEPTH {
            return Err(ExpressionError::TooDeep);
        }
        if self.consume("!") {
            return Ok(Expression::Not(self.operand(depth + 1)?.into()));
        }
        if self.consume("(") {
            let inner = self.or(depth + 1)?;
            return if self.consume(")") { Ok(inner) } else { Err(self.expected("&&, ||, ==, != or )")) };
        }
        // These start CEL's numbers, strings, lists and maps.
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || "\"'[{-".contains(c)) {
            return Err(ExpressionError::NotBoolean { position: self.position() });
        }
        self.constant_or_call()
    }

    fn constant_or_call(&mut self) -> ParseResult {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let word = &self.rest[..end];
        if word.is_empty() {
            return Err(self.expected("member(), true, false, ! or ("));
        }
        self.advance(end);
        if matches!(word, "true" | "false") {
            return Ok(Expression::Constant(word == "true"));
        }
        let Some(index) = self.members.iter().position(|member| *member == word) else {
            let hint = did_you_mean(word, self.members.iter().copied());
            return Err(ExpressionError::UnknownMember { name: word.into(), hint });
        };
        if self.consume("(") && self.consume(")") {
            Ok(Expression::Member(index))
        } else {
            Err(ExpressionError::NotACall { name: word.into() })
        }
    }

    /// Moves past `token` if it comes next, and returns whether it did.
    fn consume(&mut self, token: &str) -> bool {
        let is_next = self.rest.starts_with(token);
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    /// Moves past `length` bytes, and past the white space and comments after them.
    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start();
        while self.rest.starts_with("//") {
            self.rest = self.rest.split_once('\n').map_or("", |(_, after)| after).trim_start();
        }
    }

    /// The number of the next character, counted from 1.
    fn position(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].chars().count() + 1
    }

    fn expected(&self, expected: &'static str) -> ExpressionError {
        match self.rest.chars().next() {
            Some(found) => ExpressionError::UnexpectedCharacter { expected, position: self.position(), found },
            None => ExpressionError::UnexpectedEnd { expected },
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
        assert_eq!(value("broken() || yes()"), Some(true));
        assert_eq!(value("broken() && no()"), Some(false));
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
            assert_eq!(Expression::parse(text, &["alice"]).unwrap_err().to_string(), expected);
        }
    }
}
