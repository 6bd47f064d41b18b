//! The Go types that decode themselves, and so take other values than their schema says.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GoType {
    Quantity,
    IntOrString,
    Time,
    MicroTime,
    /// Called an object, but keeps any JSON.
    Raw,
}

impl GoType {
    pub fn of(definition: &str) -> Option<Self> {
        Some(match definition.strip_prefix("io.k8s.apimachinery.pkg.")? {
            "api.resource.Quantity" => Self::Quantity,
            "util.intstr.IntOrString" => Self::IntOrString,
            "apis.meta.v1.Time" => Self::Time,
            "apis.meta.v1.MicroTime" => Self::MicroTime,
            "apis.meta.v1.FieldsV1" | "runtime.RawExtension" => Self::Raw,
            _ => return None,
        })
    }
}
