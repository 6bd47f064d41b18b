//! The parameters of the documents that take any.

use std::borrow::Cow;

use clap::ValueEnum;

use super::address::Address;
use crate::documents::{BundleOptions, Document, Filter, ServerUrl, Title};

const BUNDLE_PARAMETERS: [&str; 8] = ["group", "kind", "version", "names", "patch", "title", "server", "format"];
const FILTER_PARAMETERS: &[&str] = &["group", "kind", "version"];
/// client-go adds it to every request.
const TIMEOUT: &str = "timeout";
/// A proxy in front refuses an answer whose headers are large.
const MAX_WARNINGS: usize = 5;
const MAX_QUOTE_LEN: usize = 60;

pub fn filter(address: &Address) -> Result<Filter, String> {
    let mut filter = Filter::default();
    for (name, value) in address.parameters() {
        let values = value.split(',').map(str::to_owned);
        match name.as_ref() {
            "group" => filter.groups.extend(values),
            "kind" => filter.kinds.extend(values),
            "version" => filter.versions.extend(values),
            // A misspelt group or kind would select everything. Other parameters only get a warning.
            _ if ["group", "kind"].iter().any(|known| is_near(known, &name)) => {
                return Err(format!("unknown parameter {name:?}; the filters are: {}", FILTER_PARAMETERS.join(", ")));
            }
            _ => {}
        }
    }
    Ok(filter)
}

pub fn bundle_options(address: &Address) -> Result<Box<BundleOptions>, String> {
    let mut options = BundleOptions { filter: filter(address)?, ..BundleOptions::default() };
    for (name, value) in address.parameters() {
        match name.as_ref() {
            "patch" => options.style.patch = one_of("patch type", &value)?,
            "names" => options.style.naming = one_of("style of names", &value)?,
            "title" => options.title = Some(value.parse::<Title>().map_err(|error| error.to_string())?),
            "server" => options.server = Some(value.parse::<ServerUrl>().map_err(|error| error.to_string())?),
            "format" if value != "json" && value != "yaml" => {
                return Err(format!("unknown format {value:?}; there are: json, yaml"));
            }
            _ => {}
        }
    }
    Ok(options.into())
}

fn one_of<T: ValueEnum>(noun: &str, value: &str) -> Result<T, String> {
    T::from_str(value, true).map_err(|_| {
        let known = T::value_variants().iter().filter_map(T::to_possible_value);
        let known: Vec<String> = known.map(|value| value.get_name().to_owned()).collect();
        format!("unknown {noun} {value:?}; there are: {}", known.join(", "))
    })
}

/// One for each parameter that is ignored. Kubernetes' own documents ignore them in silence, as Kubernetes does.
pub fn warnings(address: &Address, document: &Document) -> Vec<String> {
    let known = match document {
        Document::Bundle(_) => &BUNDLE_PARAMETERS[..],
        Document::Crds(_) => FILTER_PARAMETERS,
        _ if document.is_standard() => return Vec::new(),
        _ => &[],
    };
    let warning = |name: Cow<str>| {
        let hint = match known.iter().find(|known| is_near(known, &name)) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None if known.is_empty() => "this document takes none".to_owned(),
            None => format!("there are: {}", known.join(", ")),
        };
        format!("the unknown parameter {} is ignored; {hint}", String::from_iter(name.chars().take(MAX_QUOTE_LEN)))
    };
    let names = address.parameters().map(|(name, _)| name);
    names.filter(|name| name != TIMEOUT && !known.contains(&name.as_ref())).take(MAX_WARNINGS).map(warning).collect()
}

fn is_near(known: &str, given: &str) -> bool {
    given.len().abs_diff(known.len()) < 4 && strsim::osa_distance(known, &given.to_lowercase()) < 2
}
