//! Short, stable digests. They are stored on users' objects, so the algorithm never changes.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The first 64 bits of the SHA-256 of some bytes, in hex.
pub fn of_bytes(bytes: impl AsRef<[u8]>) -> String {
    let sum = Sha256::digest(bytes);
    format!("{:016x}", sum.iter().take(8).fold(0u64, |bits, byte| bits << 8 | u64::from(*byte)))
}

/// The digest of a JSON value. Keys are written in sorted order, so equal values have equal digests.
pub fn of(value: &Value) -> String {
    of_bytes(serde_json::to_vec(value).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn key_order_does_not_matter() {
        // Fails if any dependency turns on serde_json's `preserve_order`.
        let value = serde_json::from_str(r#"{"b":1,"a":2}"#).unwrap();
        assert_eq!(super::of(&value), super::of_bytes(r#"{"a":2,"b":1}"#));
        assert_eq!(super::of_bytes("abc"), "ba7816bf8f01cfea");
    }
}
