//! WorkspaceAuthenticationConfiguration of `tenancy.kcp.io`.

use schemars::JsonSchema;

use super::common::{Marker, NonEmpty};

/// Further ways to log in, for the workspaces of each WorkspaceType that names it.
#[derive(JsonSchema)]
pub struct Configuration {
    metadata: Marker,
    /// Whose tokens to accept.
    spec: ConfigurationSpec,
}

#[derive(JsonSchema)]
struct ConfigurationSpec {
    /// One entry for each issuer of JSON Web Tokens.
    jwt: Vec<Authenticator>,
}

#[derive(JsonSchema)]
struct Authenticator {
    /// Who signs the tokens.
    issuer: Issuer,
    /// Tests that a token's claims must pass.
    claim_validation_rules: Option<Vec<ClaimRule>>,
    /// How a token's claims become a user.
    claim_mappings: ClaimMappings,
    /// Tests that this user must pass.
    user_validation_rules: Option<Vec<UserRule>>,
}

#[derive(JsonSchema)]
struct Issuer {
    /// What a token has as its `iss` claim.
    url: String,
    /// Where the issuer's OpenID configuration is, if not below `url`.
    #[schemars(rename = "discoveryURL")]
    discovery_url: Option<String>,
    /// The certificates to trust there, as PEM. Without it, the system's.
    certificate_authority: Option<String>,
    /// What a token may have as its `aud` claim.
    audiences: Option<Vec<String>>,
    /// `MatchAny`, to accept a token for any one of several audiences.
    audience_match_policy: Option<String>,
}

/// Has either `claim` and `requiredValue`, or `expression` and `message`.
#[derive(JsonSchema)]
struct ClaimRule {
    /// A claim that must be there.
    claim: Option<NonEmpty>,
    /// The value that it must have.
    required_value: Option<NonEmpty>,
    /// A CEL expression over `claims` that must be true.
    expression: Option<NonEmpty>,
    /// What to report when it is not.
    message: Option<NonEmpty>,
}

#[derive(JsonSchema)]
struct ClaimMappings {
    /// The user's name.
    username: Option<PrefixedMapping>,
    /// The user's groups.
    groups: Option<PrefixedMapping>,
    /// The user's ID.
    uid: Option<Mapping>,
    /// Further attributes of the user.
    extra: Option<Vec<ExtraMapping>>,
}

#[derive(JsonSchema)]
struct Mapping {
    /// The claim that has the value. Not with `expression`.
    claim: Option<NonEmpty>,
    /// A CEL expression over `claims` that gives the value. Not with `claim`.
    expression: Option<NonEmpty>,
}

#[derive(JsonSchema)]
struct PrefixedMapping {
    #[schemars(flatten)]
    mapping: Mapping,
    /// Put before the claim's value. Only with `claim`.
    prefix: Option<String>,
}

#[derive(JsonSchema)]
struct ExtraMapping {
    /// The attribute's name.
    key: String,
    /// A CEL expression over `claims` that gives its values.
    value_expression: String,
}

#[derive(JsonSchema)]
struct UserRule {
    /// A CEL expression over `user` that must be true.
    expression: String,
    /// What to report when it is not.
    message: String,
}
