//! Admission webhooks and policies. Their CEL expressions are not compiled.

use super::field::Field;
use crate::gocompat::go::{self, is_match};
use crate::gocompat::names::NameRule;

pub fn webhooks(configuration: Field) {
    for hook in configuration.get("webhooks").unique_by("name").items() {
        let name = hook.get("name").required().subdomain();
        name.format(|name| name.split('.').count() > 2, "a domain name with at least two dots");
        hook.get("sideEffects").required().one_of("None NoneOnDryRun");
        hook.get("timeoutSeconds").within(1..=30);
        hook.get("reinvocationPolicy").one_of("IfNeeded Never");
        hook.get("failurePolicy").not_empty();
        hook.get("rules").each(rule);
        matching(hook);
        conditions(hook);
        let versions = hook.get("admissionReviewVersions").required().unique().each(|it| it.name(NameRule::Identifier));
        versions.require(versions.has_item("v1") || versions.has_item("v1beta1"), "must have v1 or v1beta1");
        let client = hook.get("clientConfig").required().exactly_one_of("service url");
        client.get("url").format(is_webhook_url, WEBHOOK_URL);
        let service = client.get("service").requires("name namespace");
        service.get("port").port();
        service.get("path").format(is_webhook_path, WEBHOOK_PATH);
    }
}

pub const WEBHOOK_URL: &str = "an https URL with no user, query or fragment";
pub const WEBHOOK_PATH: &str = "a path that starts with `/`, and whose segments are lower-case domain names";

pub fn is_webhook_url(url: &str) -> bool {
    let (address, fragment) = url.split_once('#').unwrap_or((url, ""));
    let is_plain = |uri: go::Uri| {
        uri.scheme.eq_ignore_ascii_case("https") && !uri.host.is_empty() && uri.user.is_none() && uri.query.is_empty()
    };
    go::request_uri(address).is_some_and(is_plain) && fragment.is_empty()
}

pub fn is_webhook_path(path: &str) -> bool {
    let has_proper_segments =
        |rest: &str| rest.split_terminator('/').all(|segment| NameRule::Subdomain.accepts(segment));
    path.is_empty() || path.strip_prefix('/').is_some_and(has_proper_segments)
}

fn rule(rule: Field) {
    rule.all("operations apiGroups apiVersions").for_each(|list| _ = list.required().wildcard_alone());
    rule.all("operations apiVersions resources").for_each(|list| _ = list.each(Field::required));
    rule.get("scope").one_of("* Cluster Namespaced");
    rule.get("resourceNames").unique().each(Field::path_segment);
    let resources = rule.get("resources").required();
    resources.require(resources.count() < 2 || !resources.has_item("*/*"), "cannot have other items beside `*/*`");
    // The server looks only at the last item that has no subresource.
    let last_plain = resources.items().filter(|resource| !resource.text().contains('/')).last();
    resources.require(
        !resources.has_item("*") || last_plain.is_none_or(|it| it.is("*")),
        "can have only subresources beside `*`",
    );
}

fn matching(holder: Field) {
    holder.get("matchPolicy").not_empty();
    holder.all("namespaceSelector objectSelector").for_each(|selector| _ = selector.selector());
    holder.all("resourceRules excludeResourceRules").flat_map(Field::items).for_each(rule);
}

fn conditions(holder: Field) {
    for condition in holder.get("matchConditions").max_count(64).unique_by("name").items() {
        condition.requires("name expression").get("name").qualified_name();
    }
}

fn policy(spec: Field) {
    spec.get("failurePolicy").not_empty();
    matching(spec.get("matchConstraints").required().requires("resourceRules"));
    conditions(spec);
    let parameters = spec.get("paramKind").requires("apiVersion kind");
    parameters.get("kind").any_case(NameRule::Identifier);
    let is_version = |text: &str| {
        let (group, version) = text.split_once('/').unwrap_or(("", text));
        (group.is_empty() || NameRule::Subdomain.accepts(group)) && NameRule::Identifier.accepts(version)
    };
    parameters.get("apiVersion").format(is_version, "a version, or a group and a version");
    for variable in spec.get("variables").items() {
        variable
            .requires("name expression")
            .get("name")
            .format(|name| is_match!(name, r"^[A-Za-z_]\w*$"), "a CEL identifier");
    }
}

pub fn validating_policy(object: Field) {
    let spec = object.get("spec");
    policy(spec);
    let annotations = spec.get("auditAnnotations").max_count(20).unique_by("key");
    annotations.each(|it| it.requires("key valueExpression").get("key").name(NameRule::LabelValue));
    for validation in spec.get("validations").required_if(annotations.count() == 0, "without auditAnnotations").items()
    {
        validation.requires("expression").get("reason").one_of("Forbidden Invalid RequestEntityTooLarge");
        validation.get("message").format(|message| !message.trim().contains('\n'), "one line");
    }
}

pub fn mutating_policy(object: Field) {
    let spec = object.get("spec");
    policy(spec);
    spec.get("failurePolicy").one_of("Fail Ignore");
    spec.get("reinvocationPolicy").required().one_of("IfNeeded Never");
    for rule in spec.get("matchConstraints.resourceRules").items() {
        rule.get("operations").each(|operation| operation.one_of("* CONNECT CREATE UPDATE"));
    }
    for mutation in spec.get("mutations").required().items() {
        let kind = mutation.get("patchType").required().one_of("ApplyConfiguration JSONPatch");
        for (name, field) in [("ApplyConfiguration", "applyConfiguration"), ("JSONPatch", "jsonPatch")] {
            mutation
                .get(field)
                .required_only_if(kind.is(name), &format!("with the patchType {name}"))
                .requires("expression");
        }
    }
}

pub fn binding(binding: Field) {
    let spec = binding.get("spec");
    spec.get("policyName").required().subdomain();
    matching(spec.get("matchResources"));
    spec.get("paramRef").if_set(|parameters| {
        let name = parameters.get("name").nonzero().path_segment();
        parameters.get("selector").selector().required_only_if(!name.is_set(), "without a name");
        parameters.get("parameterNotFoundAction").required().one_of("Allow Deny");
    });
    if binding.get("kind").is("ValidatingAdmissionPolicyBinding") {
        let actions = spec.get("validationActions").required().unique().each(Field::required);
        actions.require(!actions.has_item("Deny") || !actions.has_item("Warn"), "cannot have both Deny and Warn");
    }
}
