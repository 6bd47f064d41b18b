//! FlowSchemas and priority levels.

use super::field::Field;

const VERBS: &str = "* create delete deletecollection get list patch proxy update watch";

pub fn flow_schema(schema: Field) {
    let spec = schema.get("spec");
    let lowest = if schema.get("metadata.name").is("exempt") { 1 } else { 2 };
    spec.get("matchingPrecedence").nonzero().within(lowest..=10_000);
    spec.get("distinguisherMethod").requires("type").get("type").one_of("ByNamespace ByUser");
    spec.get("priorityLevelConfiguration.name").required().subdomain();
    for rule in spec.get("rules").items() {
        rule.get("subjects").required().each(subject);
        let has_rules = rule.all("resourceRules nonResourceRules").any(|rules| rules.count() > 0);
        rule.require(has_rules, "must have resourceRules or nonResourceRules");
        for it in rule.all("resourceRules nonResourceRules").flat_map(Field::items) {
            it.get("verbs").required().wildcard_alone().each(|verb| verb.one_of(VERBS));
        }
        for it in rule.get("resourceRules").items() {
            it.all("apiGroups resources").for_each(|list| _ = list.required().wildcard_alone());
            let namespaces =
                it.get("namespaces").required_if(!it.get("clusterScope").is_true(), "without clusterScope");
            namespaces.wildcard_alone().each(|name| name.only_if(!name.is("*")).dns_label());
        }
        let is_path = |path: &str| {
            let rest = path.strip_suffix("/*").unwrap_or(path);
            path == "*" || (path.starts_with('/') && !path.contains("//") && !rest.contains([' ', '*']))
        };
        for it in rule.get("nonResourceRules").items() {
            it.get("nonResourceURLs")
                .required()
                .wildcard_alone()
                .each(|path| path.format(is_path, "`*`, or a path that may end in `/*`"));
        }
    }
}

fn subject(subject: Field) {
    let kind = subject.get("kind").required().one_of("Group ServiceAccount User");
    for (name, field) in [("Group", "group"), ("ServiceAccount", "serviceAccount"), ("User", "user")] {
        subject.get(field).required_only_if(kind.is(name), &format!("with the kind {name}")).requires("name");
    }
    let account = subject.get("serviceAccount").requires("namespace");
    account.get("name").only_if(!account.get("name").is("*")).subdomain();
    account.get("namespace").dns_label();
}

pub fn priority_level(level: Field) {
    let spec = level.get("spec");
    let kind =
        spec.get("type").required().one_of(if level.get("metadata.name").is("exempt") { "Exempt" } else { "Limited" });
    spec.get("exempt").forbidden_if(kind.is("Limited"), "with the type Limited");
    let limited = spec
        .get("limited")
        .required_only_if(kind.is("Limited"), "with the type Limited")
        .requires("limitResponse.type");
    for shares in spec.all("limited exempt") {
        shares.all("nominalConcurrencyShares borrowingLimitPercent").for_each(|number| _ = number.at_least(0));
        shares.get("lendablePercent").within(0..=100);
    }
    let is_queued = limited.get("limitResponse.type").one_of("Queue Reject").is("Queue");
    let queuing = limited.get("limitResponse.queuing").required_only_if(is_queued, "with the type Queue");
    queuing.get("queueLengthLimit").at_least(1);
    let queues = queuing.get("queues").within(1..=10_000_000).integer().unwrap_or_default();
    let hand = queuing.get("handSize").within(1..=queues.max(1));
    // The server deals a hand of queues from a hash of 60 bits.
    let bits = (queues.max(1) as f64).log2() * hand.integer().unwrap_or_default() as f64;
    hand.require(bits.ceil() <= 60.0, "is too large for this number of queues");
}
