//! The limits that keep one Platform from harming another. A test holds docs/limits.md to them.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The cost of one expression. One unit is about one step of its tree, one list item or 16 bytes of text.
pub const EXPRESSION_COST: usize = 250_000;
/// The cost of all that one pass evaluates.
pub const PASS_COST: usize = 4_000_000;
/// The memory of all that one pass renders.
pub const RENDERED_MEMORY: usize = 48 * MIB;
/// The memory of all objects that one pass reads.
pub const READ_MEMORY: usize = 80 * MIB;
/// The memory of one object.
pub const OBJECT_MEMORY: usize = 32 * MIB;
/// How many maps and lists may lie inside each other in a rendered object or an output.
pub const DEPTH: usize = 120;
/// The same for what serde_json parses.
pub(crate) const PARSER_DEPTH: usize = 127;
/// The number of expressions in one spec.
pub const EXPRESSIONS: usize = 20_000;
/// The length of them all.
pub const EXPRESSION_TEXT: usize = 512 * KIB;
/// How many vars a spec may have.
pub const VARS: usize = 500;
/// How deep a var may nest, with its expressions and the vars that those read.
pub const VAR_DEPTH: usize = 64;
/// How many references the vars of a spec may hold and bring into its expressions.
pub const VAR_REFERENCES: usize = 50_000;
/// What etcd stores by default, less a margin for what the API server adds.
pub const STORED_OBJECT: usize = 1500 * KIB;
/// How many levels of Platforms may lie below one that a person has made.
pub const NESTING: usize = 3;
/// How many Platforms each of those levels may have.
pub const NESTED_PLATFORMS: usize = 1000;
/// How many types may lie inside each other.
pub const TYPE_DEPTH: usize = 8;
/// How many components a spec may have with all its types expanded, whatever their `when`.
pub const EXPANDED_COMPONENTS: usize = 5000;
/// The fuel of all calls of modules in one pass.
pub const PASS_FUEL: u64 = 4_000_000_000;
/// After this many faults in one spec, no more are looked for.
pub const PROBLEMS: usize = 200;

/// A limit as messages give it.
pub fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes / MIB)
}
