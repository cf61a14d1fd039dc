//! From source text to our tree. cel parses with its macros off, and loops become nodes here, so that the
//! evaluator sees `map` and `all` as what they are rather than as folds.

use std::collections::BTreeMap;
use std::sync::Arc;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators};
use cel::{Env, Value};

use super::functions::{self, LOOPS, LoopKind, Style};
use super::{Error, Reference, Template, excerpt};

const MAX_LENGTH: usize = 4096;
const MAX_DEPTH: u16 = 48;
/// In a debug build cel's parser takes some 70 KiB of stack for each level of nesting.
const PARSER_STACK: usize = 64 << 20;
const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Value),
    Path(Path),
    Has(Path),
    List(Vec<Item>),
    Map(Vec<(Node, Item)>),
    If(Box<[Node; 3]>),
    /// `decisive` is the operand value that settles the result: false for `&&`, true for `||`.
    Logic {
        decisive: bool,
        operands: Vec<Node>,
    },
    /// `orValue` when `unwrap` is set, else `or`.
    Or {
        unwrap: bool,
        sides: Box<[Node; 2]>,
    },
    Loop(Box<Loop>),
    /// An operator or function. A method's target is its first argument.
    Call {
        function: String,
        style: Style,
        args: Vec<Node>,
    },
}

/// A value followed by any number of fields and indexes.
#[derive(Clone, Debug)]
pub(super) struct Path {
    pub base: Base,
    pub keys: Vec<Item>,
}

#[derive(Clone, Debug)]
pub(super) enum Base {
    Free(String),
    /// A loop variable, by the depth of its loop.
    Bound(usize),
    Computed(Box<Node>),
    Var(Box<Read>),
}

/// A list item, map value or key of a path, which `?` may mark as optional.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub node: Node,
    pub optional: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    pub filter: Option<Node>,
    pub body: Node,
}

/// The value of a var, or a part of one. All that read it share it.
#[derive(Debug)]
pub(crate) struct Var {
    pub(super) body: Body,
    pub(super) references: Vec<Reference>,
    /// How deep its evaluation recurses.
    pub(super) depth: usize,
}

#[derive(Debug)]
pub(super) enum Body {
    Literal(Value),
    Template(Template),
    List(Vec<Arc<Var>>),
    /// A map whose keys are all written out.
    Fields(BTreeMap<String, Arc<Var>>),
    Map(Vec<(Arc<Var>, Arc<Var>)>),
}

/// A var, or a field of one, as the start of a path.
#[derive(Clone, Debug)]
pub(super) struct Read {
    /// Such as `vars.env.HOST`.
    pub name: String,
    pub var: Arc<Var>,
    /// Whether it was reached through `.?`.
    pub optional: bool,
}

pub(super) fn parse(source: &str) -> Result<Node, Error> {
    if source.trim().is_empty() {
        return Err(Error::Syntax("the expression is empty".into()));
    }
    if source.len() > MAX_LENGTH {
        return Err(Error::Limit(format!("an expression may be {MAX_LENGTH} bytes long at most; split it")));
    }
    if let Some(path) = plain_path(source.trim()) {
        return Ok(Node::Path(path));
    }
    // The parser recurses, and a stack overflow would abort the controller. So it runs on a thread with a known stack.
    std::thread::scope(|scope| {
        let parser =
            std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || parse_with_cel(source));
        let parser = parser.map_err(|error| Error::Failed(format!("cannot start the parser: {error}")))?;
        parser.join().unwrap_or_else(|_| Err(Error::Syntax("it is not valid CEL".into())))
    })
}

/// Most expressions are `a.b.c`, which needs no parser.
fn plain_path(source: &str) -> Option<Path> {
    let is_name = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !matches!(word, "true" | "false" | "null" | "in")
    };
    let (root, fields) = source.split_once('.').filter(|_| source.split('.').all(is_name))?;
    Some(Path { base: Base::Free(root.to_owned()), keys: fields.split('.').map(field).collect() })
}

fn field(name: &str) -> Item {
    Item { node: Node::Constant(name.into()), optional: false }
}

fn too_deep() -> Error {
    Error::Limit(format!("an expression may nest {MAX_DEPTH} levels deep at most; simplify it"))
}

fn parse_with_cel(source: &str) -> Result<Node, Error> {
    let parser = Env::default().parser().max_recursion_depth(MAX_DEPTH).error_recovery_limit(1);
    let tree = parser.parse(source).map_err(|failure| {
        if failure.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) {
            return too_deep();
        }
        let message = failure.errors.first().map_or("it is not valid CEL", |error| &error.msg);
        // The parser goes on to list every token that it would have accepted.
        let message = message.trim_start_matches("Syntax error: ").split(" expecting {").next().unwrap_or(message);
        Error::Syntax(match message {
            "mismatched input '<EOF>'" => "it ends too early".into(),
            _ => excerpt(message),
        })
    })?;
    Lowering::default().node(&tree)
}

#[derive(Default)]
struct Lowering<'a> {
    bound: Vec<&'a str>,
    depth: u16,
}

impl<'a> Lowering<'a> {
    fn node(&mut self, tree: &'a IdedExpr) -> Result<Node, Error> {
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let node = match &tree.expr {
            Expr::Literal(literal) => {
                Node::Constant(Value::try_from(literal.to_val().as_ref()).map_err(|e| Error::Syntax(e.to_string()))?)
            }
            // cel gives the result of `type(x)` as the type's name.
            Expr::Ident(name) if TYPES.contains(&name.as_str()) && !self.bound.contains(&name.as_str()) => {
                Node::Constant(name.as_str().into())
            }
            Expr::Ident(_) => Node::Path(self.path(tree)?),
            Expr::Select(select) => self.lookup(&select.operand, field(&select.field))?,
            Expr::List(list) => {
                let items = list.elements.iter().enumerate();
                let items = items.map(|(i, item)| self.item(item, list.optional_indices.contains(&i)));
                Node::List(items.collect::<Result<_, _>>()?)
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => {
                        Ok((self.node(&entry.key)?, self.item(&entry.value, entry.optional)?))
                    }
                    EntryExpr::StructField(_) => Err(Error::Syntax("quote the keys of a map".into())),
                });
                Node::Map(entries.collect::<Result<_, _>>()?)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Struct(_) => return Err(Error::Syntax("there are no message types; write a map: {'key': 1}".into())),
            Expr::Comprehension(_) | Expr::Unspecified => return Err(Error::Syntax("it is not valid CEL".into())),
        };
        self.depth -= 1;
        Ok(node)
    }

    fn item(&mut self, tree: &'a IdedExpr, optional: bool) -> Result<Item, Error> {
        Ok(Item { node: self.node(tree)?, optional })
    }

    fn nodes(&mut self, trees: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Node>, Error> {
        trees.into_iter().map(|tree| self.node(tree)).collect()
    }

    fn path(&mut self, tree: &'a IdedExpr) -> Result<Path, Error> {
        let base = match &tree.expr {
            Expr::Ident(name) if name.starts_with('.') => {
                return Err(Error::Syntax(format!("a name cannot start with a dot: `{name}`")));
            }
            Expr::Ident(name) => {
                self.bound.iter().rposition(|bound| bound == name).map_or_else(|| Base::Free(name.clone()), Base::Bound)
            }
            _ => match self.node(tree)? {
                Node::Path(path) => return Ok(path),
                node => Base::Computed(Box::new(node)),
            },
        };
        Ok(Path { base, keys: Vec::new() })
    }

    fn lookup(&mut self, operand: &'a IdedExpr, key: Item) -> Result<Node, Error> {
        let mut path = self.path(operand)?;
        path.keys.push(key);
        Ok(Node::Path(path))
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Node, Error> {
        let name = call.func_name.as_str();
        if let Some(target) = &call.target {
            return self.method(target, name, &call.args);
        }
        Ok(match (name, &call.args[..]) {
            (operators::CONDITIONAL, [test, yes, no]) => {
                Node::If(Box::new([self.node(test)?, self.node(yes)?, self.node(no)?]))
            }
            (operators::LOGICAL_AND | operators::LOGICAL_OR, operands) => {
                Node::Logic { decisive: name == operators::LOGICAL_OR, operands: self.nodes(operands)? }
            }
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [operand, key]) => {
                let key = self.item(key, name != operators::INDEX)?;
                self.lookup(operand, key)?
            }
            (operators::HAS, args) => match self.nodes(args)?.pop() {
                Some(Node::Path(path)) if args.len() == 1 && !path.keys.is_empty() => Node::Has(path),
                _ => return Err(Error::Syntax("has() takes one field, as in has(a.b)".into())),
            },
            (_, args) => {
                functions::check(name, Style::Function)?;
                Node::Call { function: name.to_owned(), style: Style::Function, args: self.nodes(args)? }
            }
        })
    }

    fn method(&mut self, target: &'a IdedExpr, name: &str, args: &'a [IdedExpr]) -> Result<Node, Error> {
        if let Some((_, kind)) = LOOPS.iter().find(|(known, _)| *known == name) {
            return self.repeat(*kind, target, name, args);
        }
        if let Expr::Ident(namespace) = &target.expr
            && functions::is_qualified(namespace, name)
            && !self.bound.contains(&namespace.as_str())
        {
            let function = format!("{namespace}.{name}");
            functions::check(&function, Style::Function)?;
            return Ok(Node::Call { function, style: Style::Function, args: self.nodes(args)? });
        }
        if let ("or" | "orValue", [fallback]) = (name, args) {
            return Ok(Node::Or { unwrap: name != "or", sides: Box::new([self.node(target)?, self.node(fallback)?]) });
        }
        functions::check(name, Style::Method)?;
        Ok(Node::Call {
            function: name.to_owned(),
            style: Style::Method,
            args: self.nodes([target].into_iter().chain(args))?,
        })
    }

    fn repeat(&mut self, kind: LoopKind, range: &'a IdedExpr, name: &str, args: &'a [IdedExpr]) -> Result<Node, Error> {
        let usage = || Error::Syntax(format!("{name}() takes a name and an expression, as in items.{name}(x, x > 1)"));
        let (variable, filter, body) = match args {
            [variable, body] => (variable, None, body),
            [variable, filter, body] if kind == LoopKind::Map => (variable, Some(filter), body),
            _ => return Err(usage()),
        };
        let Expr::Ident(variable) = &variable.expr else { return Err(usage()) };
        let range = self.node(range)?;
        self.bound.push(variable);
        let filter = filter.map(|filter| self.node(filter)).transpose()?;
        let body = self.node(body)?;
        self.bound.pop();
        Ok(Node::Loop(Box::new(Loop { kind, range, filter, body })))
    }
}
