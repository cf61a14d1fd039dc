//! The outputs with which a client logs in: those of the application's database, of `databases` and of `roles`.

use percent_encoding::utf8_percent_encode;
use platform_api::Postgres;
use serde_json::Value;

use crate::compile::Shape;
use crate::expr::{Data, Piece};
use crate::kube::Path;
use crate::kube::escape::RESERVED;
use crate::kube::secret::Syntax;
use crate::model::SecretKey;
use crate::render::scope::data;
use crate::render::{Composed, Context, ensure, map, secret_key};

const SECRET: [&str; 4] = ["username", "password", "uri", "jdbcUri"];

/// The outputs of a component, with `more` beside them.
pub(super) fn shape<'a>(written: &Value, plain: &[&'a str], more: Option<(&'a str, Shape)>) -> Shape {
    let login = Shape::outputs(&["database", "secretName"], &SECRET, []);
    let list = |field| (field, Shape::named(if written.is_object() { &written[field] } else { written }, &login));
    Shape::outputs(
        &[plain, &["database", "secretName"]].concat(),
        &SECRET,
        ["databases", "roles"].map(list).into_iter().chain(more),
    )
}

pub(super) struct Logins<'a> {
    pub context: &'a Context<'a>,
    /// The server, as `host:port`.
    pub address: String,
    pub composed: Vec<(SecretKey, Composed)>,
}

/// Where a login's URIs come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Uris {
    /// CloudNativePG puts them into the Secret.
    Stored,
    /// Someone else makes the Secret, which may have only a user and a password.
    StoredOrComposed,
    /// They are for another database than any in the Secret.
    Composed,
}

impl Logins<'_> {
    pub fn outputs(&mut self, secret: &str, database: &str, uris: Uris) -> [(&'static str, Data); 6] {
        let [user, password] = ["username", "password"].map(|key| Piece::Secret(secret_key(secret, key)));
        let text = |text: &str| Piece::Text(text.into());
        let address = match uris {
            Uris::Composed => format!("{}/{}", self.address, utf8_percent_encode(database, RESERVED)),
            _ => format!("{}/{database}", self.address),
        };
        let uri = vec![text("postgresql://"), user.clone(), text(":"), password.clone(), text(&format!("@{address}"))];
        let jdbc = vec![text(&format!("jdbc:postgresql://{address}?user=")), user, text("&password="), password];
        let [uri, jdbc] =
            [("uri", uri, Syntax::UserInfo), ("jdbc-uri", jdbc, Syntax::Query)].map(|(key, pieces, syntax)| {
                let key = if uris == Uris::Composed { format!("{key}.{database}") } else { key.into() };
                if uris != Uris::Stored && !self.context.secret_has(secret, &key) {
                    self.composed.push(self.context.compose(secret_key(secret, &key), pieces, syntax));
                }
                Data::Secret(secret_key(secret, &key))
            });
        let handle = |key| (key, Data::Secret(secret_key(secret, key)));
        let plain = |name, value| (name, data(value));
        [
            plain("database", database),
            plain("secretName", secret),
            handle("username"),
            handle("password"),
            ("uri", uri),
            ("jdbcUri", jdbc),
        ]
    }

    /// The outputs `databases` and `roles`. `secret_of` gives the Secret of a role, or of the application's owner.
    pub fn lists(
        &mut self,
        postgres: &Postgres,
        database: &str,
        secret_of: impl Fn(Option<&str>) -> Option<String>,
    ) -> Vec<(&'static str, Data)> {
        let databases = Vec::from_iter(postgres.databases.iter().map(|it| (&*it.name, &*it.name, it.owner.as_deref())));
        // A role that owns one of `databases` is most likely there for that.
        let own = |role| databases.iter().find(|(.., owner)| *owner == Some(role)).map_or(database, |(name, ..)| *name);
        let roles = Vec::from_iter(postgres.roles.iter().map(|it| (&*it.name, own(&*it.name), Some(&*it.name))));
        let (context, mut outputs) = (self.context, Vec::new());
        for (index, (name, _, owner)) in databases.iter().enumerate() {
            let needs_login = SECRET.iter().chain(&["secretName"]).any(|it| context.is_named(&["databases", name, it]));
            let message = "this database's login is read, and only a role in `roles` has one; add its owner there";
            let path = || Path::of("postgres.databases").index(index).key("owner");
            context.note(ensure(!needs_login || secret_of(*owner).is_some(), path, message));
        }
        // A login costs a look at its Secret, so a list that nothing reads is left out.
        for (field, entries) in
            [("databases", &databases), ("roles", &roles)].into_iter().filter(|(it, _)| context.is_read(it))
        {
            let logins = Vec::from_iter(entries.iter().map(|(name, database, role)| match secret_of(*role) {
                Some(secret) => (*name, map(self.outputs(&secret, database, Uris::Composed))),
                None => (*name, map([("database", data(*database))])),
            }));
            outputs.push((field, map(logins)));
        }
        outputs
    }
}
