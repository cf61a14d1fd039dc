//! Random values in each format.

use anyhow::Result;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::KeypairBytes;
use p256::elliptic_curve::sec1::ToSec1Point;
use platform_api::KeyFormat;
use rsa::Generate;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::{DecodePrivateKey, EncodePrivateKey, EncodePublicKey, LineEnding};

/// These characters are safe in a URL, a shell and a properties file.
const ALPHANUMERIC: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// A new value. For a key pair, that is the private key.
pub fn value(format: KeyFormat, length: usize) -> Result<String> {
    Ok(match format {
        KeyFormat::Alphanumeric => characters(ALPHANUMERIC, length)?,
        KeyFormat::Hex => characters(b"0123456789abcdef", length)?,
        KeyFormat::Base64 => {
            let mut bytes = vec![0; length];
            getrandom::fill(&mut bytes)?;
            BASE64_STANDARD.encode(bytes)
        }
        KeyFormat::Uuid => uuid::Builder::from_random_bytes(bytes()?).into_uuid().to_string(),
        KeyFormat::Rsa => {
            rsa::PrivateKey::new(&mut getrandom::SysRng, length)?.to_pkcs8_pem(LineEnding::LF)?.to_string()
        }
        // Without the public key in it, which older releases of OpenSSL cannot read.
        KeyFormat::Ed25519 => {
            KeypairBytes { secret_key: bytes()?, public_key: None }.to_pkcs8_pem(LineEnding::LF)?.to_string()
        }
        KeyFormat::Vapid => {
            BASE64_URL_SAFE.encode(p256::SecretKey::try_generate_from_rng(&mut getrandom::SysRng)?.to_bytes())
        }
    })
}

/// The public half of a private key; `None` if someone has put a key of another format in its place.
pub fn public_key(format: KeyFormat, private: &str) -> Option<String> {
    match format {
        KeyFormat::Rsa => {
            let key = rsa::PrivateKey::from_pkcs8_pem(private)
                .ok()
                .or_else(|| rsa::PrivateKey::from_pkcs1_pem(private).ok())?;
            key.to_public_key().to_public_key_pem(LineEnding::LF).ok()
        }
        KeyFormat::Ed25519 => {
            SigningKey::from_pkcs8_pem(private).ok()?.verifying_key().to_public_key_pem(LineEnding::LF).ok()
        }
        KeyFormat::Vapid => {
            let key = p256::SecretKey::from_slice(&BASE64_URL_SAFE.decode(private).ok()?).ok()?;
            Some(BASE64_URL_SAFE.encode(key.public_key().to_sec1_point(false)))
        }
        KeyFormat::Alphanumeric | KeyFormat::Hex | KeyFormat::Base64 | KeyFormat::Uuid => None,
    }
}

fn bytes<const N: usize>() -> Result<[u8; N], getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes)
}

fn characters(alphabet: &[u8], length: usize) -> Result<String, getrandom::Error> {
    let mut value = String::with_capacity(length);
    while value.len() < length {
        // Dropping what falls outside the alphabet keeps every character equally likely.
        value.extend(
            bytes::<64>()?.iter().filter_map(|byte| alphabet.get(usize::from(byte & 63))).map(|it| char::from(*it)),
        );
    }
    value.truncate(length);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_has_its_form() {
        let made = |format, length| value(format, length).unwrap();
        let text = made(KeyFormat::Alphanumeric, 300);
        assert!(text.len() == 300 && text.chars().all(|c| c.is_ascii_alphanumeric()));
        let hex = made(KeyFormat::Hex, 127);
        assert!(hex.len() == 127 && hex.chars().all(|c| c.is_ascii_hexdigit()));
        assert_eq!(BASE64_STANDARD.decode(made(KeyFormat::Base64, 32)).unwrap().len(), 32);
        assert_eq!(uuid::Uuid::parse_str(&made(KeyFormat::Uuid, 32)).unwrap().get_version_num(), 4);
        let public =
            BASE64_URL_SAFE.decode(public_key(KeyFormat::Vapid, &made(KeyFormat::Vapid, 32)).unwrap()).unwrap();
        assert_eq!((public.len(), public[0]), (65, 4));
        assert_eq!(public_key(KeyFormat::Rsa, &made(KeyFormat::Ed25519, 32)), None);
    }
}
