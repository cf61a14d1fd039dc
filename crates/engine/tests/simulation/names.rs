//! How the simulation names its objects, and what a name says about its object.
//!
//! A name is `acme-c<component>[-<item>][-r<restore>][-<rest>]`. The oracle reads names, not the controller's labels or
//! annotations, so that a wrong record cannot mislead it.

use platform_engine::object::{Kind, Object, ObjectKey};

/// The Platform's namespace.
pub const NAMESPACE: &str = "sim";
pub const OTHER_NAMESPACE: &str = "other";
/// With an item after it, this names that item's own namespace.
pub const ITEM_NAMESPACE: &str = "ns-";
/// The ObjectStore that every database with backups archives to.
pub const OBJECT_STORE: &str = "store";
/// The Secret with the login of every external database.
pub const LOGIN: &str = "login";
/// A custom kind whose operator follows the API conventions.
pub const WIDGET: Kind = Kind::known("example.com", "Widget");
pub const BUDGET: Kind = Kind::known("policy", "PodDisruptionBudget");
pub const ITEMS: [Item; 3] = ['x', 'y', 'z'];

/// A component's number. Dependencies point at lower numbers, so there is no cycle.
pub type Id = u8;
/// An item of a `forEach`.
pub type Item = char;

/// A component, or one item of its `forEach`, in one namespace. Moving it to another namespace makes a new instance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance {
    pub id: Id,
    pub item: Option<Item>,
    pub namespace: String,
}

impl Instance {
    /// The instance that an object belongs to, whoever made the object.
    pub fn of(key: &ObjectKey) -> Self {
        let item = key.namespace.strip_prefix(ITEM_NAMESPACE).or_else(|| key.name.split('-').nth(2));
        let item = item.and_then(|it| it.parse().ok()).filter(|it| ITEMS.contains(it));
        Self { id: component_of(key), item, namespace: key.namespace.clone() }
    }

    /// What its step names and approval tokens start with.
    pub fn step_prefix(&self) -> String {
        self.item.map_or_else(|| format!("c{}", self.id), |item| format!("c{}-{item}", self.id))
    }

    /// How an expression names it.
    pub fn variable(&self) -> String {
        self.item.map_or_else(|| format!("c{}", self.id), |item| format!("c{}['{item}']", self.id))
    }

    pub fn key(&self, kind: Kind, suffix: &str) -> ObjectKey {
        let name = match self.namespace.starts_with(ITEM_NAMESPACE) {
            true => format!("acme-c{}{suffix}", self.id),
            false => format!("acme-{}{suffix}", self.step_prefix()),
        };
        ObjectKey::new(kind, &self.namespace, &name)
    }
}

/// The component that an object belongs to, whoever made the object.
pub fn component_of(key: &ObjectKey) -> Id {
    key.name.split("acme-c").nth(1).and_then(|rest| rest[..1].parse().ok()).unwrap()
}

/// The restore that made a database's object, if one did.
pub fn restore_of(key: &ObjectKey) -> Option<u8> {
    key.name.split('-').find_map(|part| part.strip_prefix('r')?.parse().ok())
}

/// The version of its component that an object has been given.
pub fn version_of(object: &Object) -> u8 {
    let places = [
        "/spec/version",
        "/data/version",
        "/spec/template/spec/containers/0/image",
        "/spec/postgresql/parameters/setting",
        "/spec/resources/requests/cpu",
    ];
    places.iter().find_map(|place| object.text(place).trim_start_matches("image:").parse().ok()).unwrap_or(0)
}
