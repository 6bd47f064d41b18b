//! Patterns for Kubernetes' formats.

/// Each pattern accepts slightly more than the server, and works in Python and in JavaScript with the `u` flag.
pub fn pattern_of_format(format: &str) -> Option<&'static str> {
    Some(match format.replace('-', "").as_str() {
        "byte" => {
            r"^(?:(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?|[A-Za-z0-9+/=]*[\r\n][A-Za-z0-9+/=\r\n]*)$"
        }
        "date" => r"^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])$",
        "datetime" => {
            r"^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])[Tt](?:[01]?[0-9]|2[0-3])(?::[0-5][0-9]){2}(?:.[0-9]+)?(?:[Zz]|[+-][0-9]{2}:[0-9]{2})(?:[Tt]|$)"
        }
        "ipv4" => {
            r"^(?:[0-9A-Fa-f:]*:)?(?:0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])$"
        }
        "ipv6" => r"^(?:[0-9A-Fa-f]{0,4}:){2,8}(?:[0-9A-Fa-f]{0,4}|[0-9]{1,3}(?:\.[0-9]{1,3}){3})$",
        "cidr" => r"^[0-9A-Fa-f:.]+/[0-9]+$",
        "mac" => r"^[0-9A-Fa-f]{2,4}(?:[:.-][0-9A-Fa-f]{2,4}){2,19}$",
        "uuid" | "uuid3" | "uuid4" | "uuid5" => r"^[0-9A-Fa-f]{8}(?:-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}$",
        "uri" => r"^(?:[A-Za-z][A-Za-z0-9+.-]*:|/|\*$)",
        "duration" => "[0-9]",
        "email" => "@",
        _ => return None,
    })
}
