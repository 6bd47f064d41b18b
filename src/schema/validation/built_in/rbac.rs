//! Roles and their bindings.

use super::field::Field;

const GROUP: &str = "rbac.authorization.k8s.io";

pub fn role(role: Field) {
    for rule in role.get("rules").items() {
        let urls = rule.requires("verbs").get("nonResourceURLs").nonzero();
        if urls.is_set() {
            urls.forbidden_if(role.get("kind").is("Role"), "in a Role");
            let has_resources = rule.all("apiGroups resources resourceNames").any(|list| list.count() > 0);
            urls.forbidden_if(has_resources, "in a rule for resources");
        } else {
            rule.requires("apiGroups resources");
        }
    }
    role.get("aggregationRule").requires("clusterRoleSelectors").get("clusterRoleSelectors").each(Field::selector);
}

pub fn binding(binding: Field) {
    let is_namespaced = binding.get("kind").is("RoleBinding");
    let role = binding.get("roleRef").required().requires("kind name");
    role.get("apiGroup").one_of(GROUP);
    role.get("kind").one_of(if is_namespaced { "ClusterRole Role" } else { "ClusterRole" });
    role.get("name").path_segment();
    for subject in binding.get("subjects").items() {
        if subject.requires("kind name").get("kind").one_of("Group ServiceAccount User").is("ServiceAccount") {
            subject.get("name").subdomain();
            subject.get("apiGroup").nonzero().forbidden_if(true, "for a ServiceAccount");
            subject.get("namespace").required_if(!is_namespaced, "for a ServiceAccount");
        } else {
            subject.get("apiGroup").one_of(GROUP);
        }
    }
}
