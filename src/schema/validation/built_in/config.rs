//! ConfigMaps and Secrets. No message quotes a Secret's value.

use std::collections::BTreeMap;

use serde_json::Value;

use super::field::Field;
use super::formats::{CONFIG_KEY, is_config_key};
use crate::gocompat::go;
use crate::openapi::json::{Object, members, text};

const MAX_BYTES: usize = 1 << 20;

fn decoded(value: &Value) -> Vec<u8> {
    go::base64(text(value)).unwrap_or_default()
}

fn check_size(data: Field, len: usize) {
    data.require(len <= MAX_BYTES, format_args!("must be at most {MAX_BYTES} bytes in all, and is {len}"));
}

pub fn config_map(map: Field) {
    let [data, binary] = ["data", "binaryData"].map(|name| map.get(name).keys(is_config_key, CONFIG_KEY));
    binary.entries().for_each(|(key, entry)| _ = entry.require(!data.key(key).is_set(), "is also in data"));
    let lens = data.entries().map(|(_, entry)| entry.text().len());
    check_size(data, lens.chain(binary.entries().map(|(_, entry)| decoded(entry.value).len())).sum());
}

/// The server merges `stringData` into `data`.
pub fn secret_data(secret: &Value) -> BTreeMap<&str, Vec<u8>> {
    let data = members(&secret["data"]).map(|(key, value)| (key.as_str(), decoded(value)));
    data.chain(members(&secret["stringData"]).map(|(key, value)| (key.as_str(), text(value).into()))).collect()
}

pub fn secret(secret: Field) {
    secret.all("data stringData").for_each(|data| _ = data.keys(is_config_key, CONFIG_KEY));
    let values = secret_data(secret.value);
    let data = secret.get(if secret.get("stringData").is_set() { "stringData" } else { "data" });
    check_size(data, values.values().map(Vec::len).sum());
    let require = |key, is_present: bool| data.key(key).require(is_present, "is required for this type");
    let require_json = |key| {
        let is_object = |json: &Vec<u8>| serde_json::from_slice::<Option<Object>>(json).is_ok();
        require(key, values.contains_key(key)).require(values.get(key).is_none_or(is_object), "must be a JSON object");
    };
    match secret.get("type").text().strip_prefix("kubernetes.io/").unwrap_or_default() {
        "service-account-token" => {
            secret
                .get("metadata.annotations")
                .key("kubernetes.io/service-account.name")
                .required_if(true, "for this type");
        }
        "dockercfg" => require_json(".dockercfg"),
        "dockerconfigjson" => require_json(".dockerconfigjson"),
        "basic-auth" => {
            let has_either = values.contains_key("username") || values.contains_key("password");
            data.require(has_either, "must have username or password for this type");
        }
        "ssh-auth" => _ = require("ssh-privatekey", values.get("ssh-privatekey").is_some_and(|key| !key.is_empty())),
        "tls" => _ = ["tls.crt", "tls.key"].map(|key| require(key, values.contains_key(key))),
        _ => {}
    }
}
