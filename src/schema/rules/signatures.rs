//! The types that each CEL function and operator takes and returns in Kubernetes.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::types::CelType;

/// Each line has names, the types of the arguments, and the result. A method's name starts with a dot, and its first
/// argument is the receiver. `A` and `B` stand for any type. `T` stands for each of the types after `for`.
const SIGNATURES: &str = "
+ - * /: T T -> T for int uint double
%: T T -> T for int uint
+: T T -> T for string bytes list(A) duration
+: timestamp duration -> timestamp
+: duration timestamp -> timestamp
-: T T -> duration for duration timestamp
-: timestamp duration -> timestamp
-: T -> T for int double
!: bool -> bool
&& ||: bool bool -> bool
?: bool A A -> A
== !=: A A -> bool
< <= > >=: T T -> bool for bool string bytes duration timestamp
< <= > >=: int T -> bool for int uint double
< <= > >=: uint T -> bool for int uint double
< <= > >=: double T -> bool for int uint double
in: A T -> bool for list(A) map(A,B)
[]: list(A) int -> A
[]: map(A,B) A -> B
[] [?]: optional(list(A)) int -> optional(A)
[] [?]: optional(map(A,B)) A -> optional(B)
[?]: list(A) int -> optional(A)
[?]: map(A,B) A -> optional(B)
size .size: T -> int for string bytes list(A) map(A,B)
type: A -> type(A)
dyn: A -> dyn
bool: T -> bool for bool string
bytes: T -> bytes for bytes string
double: T -> double for double int uint string
int: T -> int for int uint double string duration timestamp
uint: T -> uint for uint int double string
string: T -> string for string bool bytes double int uint duration timestamp IP CIDR
duration: T -> duration for duration string
timestamp: T -> timestamp for timestamp string int
.contains .startsWith .endsWith .matches matches: string string -> bool
.getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek: timestamp -> int
.getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek: timestamp string -> int
.getHours .getMinutes .getSeconds .getMilliseconds: T -> int for timestamp duration
.getHours .getMinutes .getSeconds .getMilliseconds: timestamp string -> int
optional.of optional.ofNonZeroValue: A -> optional(A)
optional.none: -> optional(A)
.hasValue: optional(A) -> bool
.value: optional(A) -> A
.or: optional(A) optional(A) -> optional(A)
.orValue: optional(A) A -> A
.first .last: list(A) -> optional(A)
optional.unwrap .unwrapOpt: list(optional(A)) -> list(A)
.charAt .substring: string int -> string
.substring: string int int -> string
.indexOf .lastIndexOf: string string -> int
.indexOf .lastIndexOf: string string int -> int
.lowerAscii .upperAscii .trim strings.quote: string -> string
.replace: string string string -> string
.replace: string string string int -> string
.split .findAll: string string -> list(string)
.split .findAll: string string int -> list(string)
.find: string string -> string
.join: list(string) -> string
.join: list(string) string -> string
.format: string list(dyn) -> string
.isSorted: list(T) -> bool for int uint double bool string bytes duration timestamp
.min .max: list(T) -> T for int uint double bool string bytes duration timestamp
.sum: list(T) -> T for int uint double duration
.indexOf .lastIndexOf: list(A) A -> int
sets.contains sets.equivalent sets.intersects: list(A) list(A) -> bool
.slice: list(A) int int -> list(A)
.flatten: list(list(A)) -> list(A)
.flatten: list(dyn) int -> list(dyn)
.distinct .reverse: list(A) -> list(A)
.sort: list(T) -> list(T) for int uint double bool string bytes duration timestamp
.sortBy: list(A) list(T) -> list(A) for int uint double bool string bytes duration timestamp
lists.range: int -> list(int)
isURL isIP isCIDR ip.isCanonical isQuantity isSemver: string -> bool
url: string -> URL
.getScheme .getHost .getHostname .getPort .getEscapedPath: URL -> string
.getQuery: URL -> map(string,list(string))
ip: string -> IP
.family: IP -> int
.isLoopback .isUnspecified .isLinkLocalMulticast .isLinkLocalUnicast .isGlobalUnicast: IP -> bool
cidr: string -> CIDR
.containsIP: CIDR T -> bool for string IP
.containsCIDR: CIDR T -> bool for string CIDR
.ip: CIDR -> IP
.masked: CIDR -> CIDR
.prefixLength: CIDR -> int
quantity: string -> Quantity
.isInteger: Quantity -> bool
.asInteger sign: Quantity -> int
.asApproximateFloat: Quantity -> double
.add .sub: Quantity T -> Quantity for Quantity int
.isGreaterThan .isLessThan: T T -> bool for Quantity Semver
.compareTo: T T -> int for Quantity Semver
semver: string -> Semver
semver: string bool -> Semver
isSemver: string bool -> bool
.major .minor .patch: Semver -> int
format.named: string -> optional(Format)
format.dns1123Label format.dns1123Subdomain format.dns1035Label format.qualifiedName format.labelValue: -> Format
format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix: -> Format
format.uri format.uuid format.byte format.date format.datetime: -> Format
.validate: Format string -> optional(list(string))";

/// A new rule can call a function one release after the server has gained it, so that a rollback still works.
const FIRST_RELEASES: [(u32, &str); 2] =
    [(34, "semver isSemver major minor patch"), (35, "distinct flatten lists.range reverse slice sort sortBy")];

pub struct Signature {
    pub is_method: bool,
    pub arguments: Vec<CelType<'static>>,
    pub result: CelType<'static>,
}

pub fn of(name: &str) -> &'static [Signature] {
    static BY_NAME: LazyLock<HashMap<&str, Vec<Signature>>> = LazyLock::new(read_table);
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

/// The first minor version of Kubernetes in which a new rule can call the function.
pub fn first_release(name: &str) -> u32 {
    FIRST_RELEASES.iter().find(|(_, names)| names.split(' ').any(|it| it == name)).map_or(0, |(minor, _)| *minor)
}

fn read_table() -> HashMap<&'static str, Vec<Signature>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (names, line) in SIGNATURES.lines().filter_map(|line| line.split_once(':')) {
        let (types, choices) = line.split_once(" for ").unwrap_or((line, "dyn"));
        let (arguments, result) = types.split_once("-> ").unwrap_or_default();
        for (name, choice) in names.split(' ').flat_map(|name| choices.split(' ').map(move |choice| (name, choice))) {
            let arguments = arguments.split_whitespace().map(|text| read_type(text, choice)).collect();
            let signature =
                Signature { is_method: name.starts_with('.'), arguments, result: read_type(result, choice) };
            by_name.entry(name.trim_start_matches('.')).or_default().push(signature);
        }
    }
    by_name
}

fn read_type(text: &'static str, choice: &'static str) -> CelType<'static> {
    match (text, text.strip_suffix(')').and_then(|text| text.split_once('('))) {
        ("A", _) => CelType::Variable(0),
        ("B", _) => CelType::Variable(1),
        ("T", _) => read_type(choice, ""),
        (_, Some((name, parameters))) => {
            let count = if name == "map" { 2 } else { 1 };
            CelType::Generic(name, parameters.splitn(count, ',').map(|text| read_type(text, choice)).collect())
        }
        _ => CelType::Named(text),
    }
}
