//! `tests/real/probes/rules.cel` also compares each function's results with a real API server's.

use super::{Budget, EvalError, Expression, compile, functions, none};

fn evaluate(source: &str, value: &cel::Value) -> Result<cel::Value, EvalError> {
    let expression = Expression::new(source);
    let program = expression.program().map_err(|error| EvalError::Unsupported(error.to_string()))?;
    program.evaluate(value, &none(), &mut Budget::default())
}

fn literal(source: &str) -> cel::Value {
    evaluate(source, &none()).unwrap()
}

#[test]
fn results_match_go_where_the_crates_differ() {
    let value = literal("{'a_b': 1, 'c-d': 2, 'text': 'héllo', 'numbers': [3, 1, 2]}");
    for source in [
        "self.a_b == 1 && self.c__dash__d == 2 && self.text.size() == 5",
        "self.?gone.further.orValue(7) == 7 && !!true && --1 == 1",
        "self.numbers.exists(n, 1 / (n - 3) == -1) && self.numbers.all(i, n, i < 3)",
        r#"'\"' + r"""\""" == "\"\\" && !self.text.matches('^\\w+$')"#,
        "url('https://a.io:443/../b').getPort() == '443' && self.text.split('').size() == 5",
        "timestamp('2024-01-01T00:30:00+01:00').getFullYear() == 2023",
        "self.numbers.sort() == [1, 2, 3] && self.numbers.sortBy(n, -n) == [3, 2, 1] && lists.range(2) == [0, 1]",
        "self.numbers.slice(1, 2) == [1] && [[1], [1]].flatten().distinct() == [1] && self.numbers.reverse()[0] == 2",
    ] {
        assert_eq!(evaluate(source, &value), Ok(true.into()), "{source}");
    }
}

#[test]
fn rule_errors_differ_from_unsupported_rules() {
    let value = literal("{'many': lists.range(400)}");
    assert_eq!(evaluate("self.gone == 1", &value), Err(EvalError::Failed("`gone` is not set".into())));
    let cubic = "self.many.all(a, self.many.all(b, self.many.all(c, a + b + c >= 0))) || true";
    assert!(matches!(evaluate(cubic, &value), Err(EvalError::TooCostly(_))));
    let doubling = format!("[1]{}.size() > 0 && [1]{0}.distinct() == []", ".map(a, [a, a])".repeat(40));
    for source in [
        "lists.range(9000000000).size() > 0",
        "quantity('1e100').isInteger()",
        "timestamp(0).getHours('Europe/Paris') == 1",
        "self.many.nope()",
        &doubling,
    ] {
        assert!(matches!(evaluate(source, &value), Err(EvalError::Unsupported(_))), "{source}");
    }
}

#[test]
fn no_function_panics_whatever_its_arguments() {
    let arguments = Vec::from_iter(
        r"0;-1;2;9223372036854775807;-9223372036854775807-1;1u;1e308;0.0/0.0;true;null;'';'é';'%.99999f%';'%s%d%e%x%b%o';b'';b'\xff';[];[1,2];[[1],'a'];['a'];[1.5];{'a':1};optional.none();duration('2562047h');timestamp('9999-12-31T23:59:59Z');timestamp(-62135596800);'-23:59';'1e-2147483648';'99999999Ei';quantity('99999999Ei');quantity('1n');semver('1.0.0');'v.';'1.99999999999999999999';ip('::');cidr('::/0');'1.2.3.4/32';url('/');format.uri();[9223372036854775807,1]".split(';'),
    );
    let operators = ["+", "-", "*", "/", "%", "<", "==", " in "];
    let values = Vec::from_iter(arguments.into_iter().map(literal));
    let mut sources = Vec::from_iter(operators.map(|operator| format!("self[0]{operator}self[1]")));
    for name in functions::names() {
        for count in 0..4 {
            let listed = Vec::from_iter((1..=count).map(|position| format!("self[{position}]"))).join(", ");
            sources.extend([format!("{name}({listed})"), format!("self[0].{name}({listed})")]);
        }
    }
    let mut random = fastrand::Rng::with_seed(15);
    let mut answered = 0;
    for expression in sources.iter().map(|source| Expression::new(source)) {
        let Ok(program) = expression.program() else { continue };
        for pair in 0..values.len().pow(2) {
            let chosen = [pair / values.len(), pair % values.len(), random.usize(..values.len()), random.usize(..4)];
            let value = cel::Value::List(chosen.map(|position| values[position].clone()).to_vec().into());
            answered += usize::from(program.evaluate(&value, &none(), &mut Budget::default()).is_ok());
        }
    }
    assert!(answered > 10_000);
}

#[test]
fn no_text_makes_the_parser_panic() {
    let tokens = Vec::from_iter(
        r#"self . ? [ ] ( ) { } , : ! - 1 1u 0x 1e a has all ' " ''' r b \ \u \x \7 é ` && in // 99999999999999999999"#
            .split(' '),
    );
    let mut random = fastrand::Rng::with_seed(15);
    let mut source = || String::from_iter((0..random.usize(1..9)).map(|_| tokens[random.usize(..tokens.len())]));
    let compiled = (0..20_000).filter(|_| compile::compile(&source()).is_ok()).count();
    assert!(compiled > 100);
}
