//! A Kafka's listener, in the words of a client's configuration.

use serde_json::Value;

pub struct Listener {
    pub port: u64,
    /// A client's `security.protocol`.
    pub security_protocol: &'static str,
    /// A client's `sasl.mechanism`; empty if the listener has no SASL, or does not say which it has.
    pub sasl_mechanism: String,
}

impl Listener {
    /// The listener of every Kafka that we create. An external Kafka is taken to have the same.
    pub fn standard() -> Self {
        Self { port: 9093, security_protocol: "SASL_SSL", sasl_mechanism: "SCRAM-SHA-512".into() }
    }

    /// Reads an item of a Kafka's `spec.kafka.listeners`.
    pub fn of(listener: &Value) -> Option<Self> {
        let authentication = &listener["authentication"];
        let mechanism = match authentication["type"].as_str() {
            Some("scram-sha-512") => Some("SCRAM-SHA-512"),
            Some("oauth") => Some("OAUTHBEARER"),
            Some("custom") if authentication["sasl"] == true => {
                let enabled = authentication["listenerConfig"]["sasl.enabled.mechanisms"].as_str();
                enabled.unwrap_or_default().split(',').next().map(str::trim)
            }
            _ => None,
        };
        let security_protocol = match (mechanism.is_some(), listener["tls"] == true) {
            (true, true) => "SASL_SSL",
            (true, false) => "SASL_PLAINTEXT",
            (false, true) => "SSL",
            (false, false) => "PLAINTEXT",
        };
        let sasl_mechanism = mechanism.unwrap_or_default().to_uppercase();
        Some(Self { port: listener["port"].as_u64()?, security_protocol, sasl_mechanism })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_client_is_told_what_the_listener_speaks() {
        let enabled = json!({"sasl.enabled.mechanisms": "oauthbearer, plain"});
        for (tls, authentication, protocol, mechanism) in [
            (true, json!({"type": "scram-sha-512"}), "SASL_SSL", "SCRAM-SHA-512"),
            (false, json!({"type": "scram-sha-512"}), "SASL_PLAINTEXT", "SCRAM-SHA-512"),
            (true, json!({"type": "oauth"}), "SASL_SSL", "OAUTHBEARER"),
            (true, json!({"type": "custom", "sasl": true, "listenerConfig": enabled}), "SASL_SSL", "OAUTHBEARER"),
            (true, json!({"type": "custom"}), "SSL", ""),
            (true, json!({"type": "tls"}), "SSL", ""),
            (false, json!(null), "PLAINTEXT", ""),
        ] {
            let read = Listener::of(&json!({"port": 9092, "tls": tls, "authentication": authentication})).unwrap();
            assert_eq!(
                (read.security_protocol, read.sasl_mechanism.as_str()),
                (protocol, mechanism),
                "{authentication}"
            );
        }
    }
}
