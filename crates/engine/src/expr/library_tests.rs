//! The functions that are ours rather than cel's.

use serde_json::json;

use super::*;

fn run_with(text: &str, params: Value) -> Result<Rendered, Error> {
    let params = Data::Json(Arc::new(params));
    let secret = Data::Secret(SecretKey { secret: "db".into(), key: "password".into() });
    let scope = |name: &str| match name {
        "params" | "hash" | "json" | "sum" => Some(params.clone()),
        "db" => Some(Data::Map(BTreeMap::from([("password".into(), secret.clone())]))),
        _ => None,
    };
    Template::parse(&format!("${{{text}}}"))?.evaluate(&scope, &mut Budget::default())
}

fn run(text: &str) -> Result<Rendered, Error> {
    run_with(text, json!({"memory": "2Gi", "cpu": 0.5, "none": null, "env": {"A": "1", "B": {"x": 1}}}))
}

#[test]
fn values() {
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    for (text, expected) in [
        ("merge(params.env, {'B': {'y': 2}}, {'C': 3})", json!({"A": "1", "B": {"y": 2}, "C": 3})),
        ("merge(params.?nope, params.none, params.?env).A", json!("1")),
        ("merge(params.?nope)", json!({})),
        ("[sum([1, 2]), [1, 0.5].sum(), [].sum()]", json!([3, 1.5, 0])),
        ("[duration('1m'), duration('30s')].sum().getSeconds()", json!(90)),
        ("['1Gi', '512Mi'].map(x, quantity(x)).sum()", json!("1536Mi")),
        (r#"json.encode({'b': [1.0, null], 'a': 'é"\n'})"#, json!(r#"{"a":"é\"\n","b":[1,null]}"#)),
        ("json.encode({'size': quantity('0.5')})", json!(r#"{"size":"500m"}"#)),
        (r#"json.decode('{"a": [2]}').a[0] + 1"#, json!(3)),
        ("json.decode(json.encode(params)) == params", json!(true)),
        ("yaml.encode({'b': [1, 'no'], 'a': '1:30'})", json!("a: '1:30'\nb:\n- 1\n- 'no'\n")),
        ("[hash.sha256('abc'), hash.sha256(b'abc')]", json!([ABC, ABC])),
        ("quantity(params.memory) * 0.75", json!("1536Mi")),
        ("[3 * quantity(params.cpu), quantity('1') / 4, -quantity('1k')]", json!(["1500m", "250m", "-1k"])),
        ("[quantity('1Gi') + 1024, quantity('1').sub(quantity('1'))]", json!(["1048577Ki", "0"])),
        ("[quantity('2Gi') / quantity('1Mi'), quantity('1') / quantity('8')]", json!([2048, 0.125])),
        ("quantity('1Gi') == quantity('1024Mi') && quantity('1G') < quantity('1Gi')", json!(true)),
        ("quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m') <= 1", json!(true)),
        ("quantity('1k') in [quantity('1000')]", json!(true)),
        ("[quantity('1Ki').asInteger(), quantity('-5m').sign(), double(quantity('5m'))]", json!([1024, -1, 0.005])),
        ("[isQuantity('1GB'), isQuantity('1G'), quantity('5m').isInteger()]", json!([false, true, false])),
        ("semver('1.10.0') > semver('1.9.0') && semver('1.0.0-rc.1') < semver('1.0.0')", json!(true)),
        ("[semver('1.0.0+a') == semver('1.0.0+b'), semver('2.0.0').isLessThan(semver('1.0.0'))]", json!([true, false])),
        ("[semver('1.2.3').major(), semver('1.2.3').minor(), semver('1.2.3').patch()]", json!([1, 2, 3])),
        ("semver('1.0.0').compareTo(semver('1.0.1'))", json!(-1)),
        ("['v1', '1.02', 'v1.2.3-a.1'].map(x, semver(x, true))", json!(["1.0.0", "1.2.0", "1.2.3-a.1"])),
        ("[isSemver('v1.2'), isSemver('v1.2', true), isSemver('1.2-a', true)]", json!([false, true, false])),
        // A component may have the name of a function or of its namespace.
        ("[hash.size(), size(json.env), sum.cpu, json.exists(k, k == 'cpu')]", json!([4, 2, 0.5, true])),
    ] {
        assert_eq!(run(text), Ok(Rendered::Value(expected)), "{text}");
    }
}

#[test]
fn errors_name_the_fix() {
    for (text, message) in [
        ("merge({}, [1])", "argument 2 is a list; join lists with `+`"),
        ("merge()", "`merge` does not take ()"),
        ("['1Gi'].sum()", "not a string; convert the items"),
        ("[9223372036854775807, 1].sum()", "overflows"),
        ("json.decode('{a: 1}')", "`{a: 1}` is not JSON: key must be a string at line 1 column 2"),
        ("json.encod(1)", "did you mean `json.encode`?"),
        ("toYaml(1)", "did you mean `yaml.encode`?"),
        ("hash.sha256({})", "`hash.sha256` does not take (map)"),
        ("quantity('1GB')", "`1GB` is not a quantity; write one such as 10Gi"),
        ("quantity('1') * quantity('1')", "does not take (quantity, quantity)"),
        ("quantity('1Gi') == '1Gi'", "does not take (quantity, string)"),
        ("semver('1.0.0') != '1.0.0'", "does not take (semver, string)"),
        ("quantity('1') / 0", "division by zero"),
        ("quantity('9e28') * 100", "overflows"),
        ("int(quantity('500m'))", "500m is not a 64-bit integer"),
        ("semver('v1.2')", "`semver(text, true)` accepts it"),
        ("semver('latest')", "write one such as 1.2.3"),
        ("'1.2.3'.major()", "`major` does not take (string)"),
    ] {
        let error = run(text).expect_err(text).to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn no_function_takes_a_secret() {
    for text in ["size(merge(db, {}))", "json.encode(db)", "yaml.encode(db.password)", "hash.sha256(db.?password)"] {
        assert!(matches!(run(text), Err(Error::Secret(_))), "{text}");
    }
}

#[test]
fn what_grows_is_charged_before_it_is_made() {
    let deep = (0..100).fold(json!(vec![0; 30_000]), |inner, _| json!([inner]));
    let text = format!("[{}0]", "0,".repeat(300_000));
    for (expression, params) in [("yaml.encode(params)", deep), ("json.decode(params)", text.into())] {
        assert!(matches!(run_with(expression, params), Err(Error::Limit(_))), "{expression}");
    }
    let error = run_with("json.decode(params)", "[".repeat(10_000).into()).unwrap_err();
    assert!(error.to_string().contains("recursion limit"), "{error}");
}

#[test]
fn text_survives_yaml() {
    let awkward =
        ["", " a ", "no", "~", "010", "1e3", "a: b", "# c", "- d", "'", "\"\\", "a\n b\n", "\t", "\u{85}", "<<"];
    for text in awkward {
        let data = json!({text: [text, {"k": text}]});
        let Ok(Rendered::Value(Value::String(yaml))) = run_with("yaml.encode(params)", data.clone()) else {
            panic!("{text:?}")
        };
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), data, "{yaml}");
    }
}

#[test]
fn a_schema_rule_may_use_them() {
    let schema = json!({"type": "string"});
    for (source, value) in [
        ("isQuantity(self) && quantity(self).isLessThan(quantity('1Ti'))", "10Gi"),
        ("semver(self).major() == 2", "2.0.0"),
        ("json.decode(self).on", r#"{"on": true}"#),
    ] {
        let rule = rule::Rule::parse(source).unwrap();
        assert_eq!(rule.check_as_condition(&schema), Ok(()), "{source}");
        assert_eq!(rule.holds(&rule::Subject::new(&value.into(), &schema), &mut Budget::default()), Ok(true));
    }
}
