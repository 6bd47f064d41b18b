//! The checks of names, ports, paths, addresses, quantities and selectors that many kinds share.

use std::net::IpAddr;

use ipnet::IpNet;

use super::field::Field;
use crate::gocompat::go::{self, is_match};
use crate::gocompat::names::NameRule;
use crate::schema::validation::findings::quoted;

impl Field<'_> {
    /// `expected` completes "must be".
    pub fn format(self, is_valid: impl FnOnce(&str) -> bool, expected: &str) -> Self {
        if self.value.as_str().is_some_and(|text| !is_valid(text)) {
            self.error(format_args!("{} must be {expected}", quoted(self.value)));
        }
        self
    }

    pub fn name(self, rule: NameRule) -> Self {
        self.format(|name| rule.accepts(name), rule.description())
    }

    pub fn dns_label(self) -> Self {
        self.name(NameRule::Label)
    }

    pub fn subdomain(self) -> Self {
        self.name(NameRule::Subdomain)
    }

    pub fn qualified_name(self) -> Self {
        self.name(NameRule::Qualified)
    }

    pub fn path_segment(self) -> Self {
        self.name(NameRule::PathSegment)
    }

    pub fn any_case(self, rule: NameRule) -> Self {
        let expected = format!("{}, apart from upper case", rule.description());
        self.format(|name| rule.accepts(&name.to_lowercase()), &expected)
    }

    pub fn domain_and_path(self) -> Self {
        let is_valid = |(domain, path): (&str, &str)| {
            NameRule::Subdomain.accepts(domain) && is_match!(path, r"^[\w/.~%!$&'()*+,;=:-]+$")
        };
        self.format(|text| text.split_once('/').is_some_and(is_valid), "a domain and a path, such as example.com/name")
    }

    pub fn config_key(self) -> Self {
        self.format(is_config_key, CONFIG_KEY)
    }

    pub fn port(self) -> Self {
        self.within(1..=65535)
    }

    pub fn port_name(self) -> Self {
        let is_valid = |name: &str| {
            let has_letter = name.contains(|letter: char| letter.is_ascii_lowercase());
            name.len() <= 15 && NameRule::Label.accepts(name) && has_letter && !name.contains("--")
        };
        self.format(is_valid, "lower-case letters, digits and single inner hyphens, 15 at most, with a letter")
    }

    pub fn port_or_name(self) -> Self {
        self.port().port_name()
    }

    /// The number in `3` or in `"3%"`.
    pub fn number_or_percentage(self) -> Option<i64> {
        self.integer().or_else(|| self.text().strip_suffix('%')?.parse().ok())
    }

    pub fn count_or_percentage(self) -> Self {
        self.at_least(0)
            .format(|text| is_match!(text, r"^\d+%$"), "a number without quotes, or a percentage such as 25%")
    }

    pub fn count_or_percentage_up_to_100(self) -> Self {
        let is_too_large = self.value.is_string() && self.number_or_percentage() > Some(100);
        self.count_or_percentage().require(!is_too_large, "must be at most 100%")
    }

    pub fn no_parent_segment(self) -> Self {
        self.require(self.text().split('/').all(|segment| segment != ".."), "cannot have a `..` segment")
    }

    pub fn relative_path(self) -> Self {
        self.require(!self.text().starts_with('/'), "must be a relative path").no_parent_segment()
    }

    /// The path of a file in a volume, where the kubelet keeps names that start with `..` for itself.
    pub fn file_path(self) -> Self {
        self.relative_path().require(!self.text().starts_with(".."), "cannot start with `..`")
    }

    pub fn address(self) -> Option<IpAddr> {
        go::lenient_address(self.text()).map(|address| address.to_canonical())
    }

    pub fn network(self) -> Option<IpNet> {
        network(self.text())
    }

    /// From 1.36 on, the server refuses spellings that programs read differently.
    pub fn ip(self) -> Self {
        let is_strict = self.since(36) && self.is_create();
        self.format(|text| go::lenient_address(text).is_some(), "an IP address").only_if(is_strict).format(
            |text| text.parse::<IpAddr>().is_ok_and(|address| address == address.to_canonical()),
            "an IP address with no leading zeros, and not IPv4 written as IPv6",
        );
        self
    }

    pub fn cidr(self) -> Self {
        self.cidr_in(self.text())
    }

    /// Checks a part of the field's text.
    pub fn cidr_in(self, text: &str) -> Self {
        let is_exact = || text.parse::<IpNet>().is_ok_and(|network| network == network.trunc());
        let is_strict = self.since(36) && self.is_create();
        self.format(|_| network(text).is_some(), "an IP range, such as 10.0.0.0/8")
            .format(|_| !is_strict || is_exact(), "an IP range with no leading zeros and no bits after the prefix")
    }

    /// An address that other machines can reach.
    pub fn routable_ip(self) -> Self {
        let is_special = |address: IpAddr| match address {
            _ if address.is_unspecified() || address.is_loopback() => true,
            IpAddr::V4(v4) => v4.is_link_local() || v4.octets().starts_with(&[224, 0, 0]),
            IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.segments()[0] & 0xff0f == 0xff02,
        };
        self.ip().require(!self.address().is_some_and(is_special), "cannot be unspecified, loopback or link-local")
    }

    /// The quantity in thousandths.
    pub fn millis(self) -> Option<i128> {
        go::quantity_millis(self.value)
    }

    pub fn positive_quantity(self) -> Self {
        self.require(self.millis().is_none_or(i128::is_positive), "must be above 0")
    }

    pub fn nonnegative_quantity(self) -> Self {
        self.require(!self.millis().is_some_and(i128::is_negative), "cannot be negative")
    }

    pub fn labels(self) -> Self {
        self.keys(|key| NameRule::Qualified.accepts(key), NameRule::Qualified.description());
        for (_, label) in self.entries() {
            label.name(NameRule::LabelValue);
        }
        self
    }

    pub fn keys(self, is_valid: impl Fn(&str) -> bool, expected: &str) -> Self {
        for (key, entry) in self.entries() {
            entry.require(is_valid(key), format_args!("its key must be {expected}"));
        }
        self
    }

    /// The labels and annotations of a template.
    pub fn template_metadata(self) -> Self {
        self.get("labels").labels();
        let is_key = |key: &str| NameRule::Qualified.accepts(&key.to_lowercase());
        let annotations = self.get("annotations").keys(is_key, NameRule::Qualified.description());
        annotations.max_total_len(256 << 10);
        self
    }

    /// Limits the size of a map's keys and values together.
    pub fn max_total_len(self, max: usize) -> Self {
        let len: usize = self.entries().map(|(key, entry)| key.len() + entry.text().len()).sum();
        self.require(len <= max, format_args!("must be at most {max} bytes in all, and are {len}"))
    }

    pub fn selector(self) -> Self {
        self.get("matchLabels").labels();
        for expression in self.get("matchExpressions").items() {
            expression.get("key").required().qualified_name();
            expression.get("operator").required().one_of("DoesNotExist Exists In NotIn");
            expression.operands().each(|value| value.name(NameRule::LabelValue));
        }
        self
    }

    /// Checks that an expression has `values` if its operator takes them, and returns them.
    pub fn operands(self) -> Self {
        let (operator, values) = (self.get("operator"), self.get("values").nonzero());
        values.required_if(operator.is("In NotIn"), "with this operator");
        values.forbidden_if(operator.is("Exists DoesNotExist"), "with this operator")
    }

    /// A list in which `*` stands for everything.
    pub fn wildcard_alone(self) -> Self {
        self.require(self.count() < 2 || !self.has_item("*"), "cannot have other items beside `*`")
    }
}

pub const CONFIG_KEY: &str = "letters, digits, `-`, `_` and `.`, 253 at most, and neither `.` nor start with `..`";

pub fn is_config_key(key: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=253).contains(&key.len()) && key.bytes().all(is_allowed) && key != "." && !key.starts_with("..")
}

fn network(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    IpNet::new(go::lenient_address(address)?, length.parse().ok()?).ok()
}
