"""Who may log in: operators to the console, and reviewers to the review page, which shows patient data."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, StringConstraints, model_validator

SHORTEST_PASSWORD = 12


def _long_enough(password: SecretStr) -> SecretStr:
    if len(password.get_secret_value().strip()) < SHORTEST_PASSWORD:
        raise ValueError(f"a password must have {SHORTEST_PASSWORD} characters or more")
    return password


UserName = Annotated[str, StringConstraints(pattern=r"^[\w.@-]{1,64}$", to_lower=True)]
Password = Annotated[SecretStr, AfterValidator(_long_enough)]
WebAddress = Annotated[str, StringConstraints(pattern=r"^https?://[^\s/?#]+[^\s?#]*$", strip_whitespace=True)]
EMAIL_ADDRESS = r"^[\w.+'-]+@[\w.-]+$"
EmailAddress = Annotated[str, StringConstraints(pattern=EMAIL_ADDRESS, strip_whitespace=True)]


class ReviewerEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    password: Password | None = Field(default=None, description="Makes this a local user, for trials.")
    signer_ids: tuple[str, ...] = Field(
        default=(), description="The reviewer's ids as a note's signer, if not their user name."
    )
    email: EmailAddress | None = Field(default=None, description="Where to send a daily count of waiting links.")


class LoginSettings(BaseModel):
    console_users: dict[UserName, Password] = Field(
        default={},
        description="Local operators' passwords, of 12 characters or more.",
    )
    reviewers: dict[UserName, ReviewerEntry] = Field(
        default={},
        description="A table for each reviewer, with any of `password`, `signer_ids` and `email`.",
    )
    console_session_hours: float = Field(default=12, gt=0, description="How long a login lasts.")
    public_url: WebAddress | None = Field(
        default=None, description="The address at which browsers reach `afternote serve`."
    )
    oidc_issuer: WebAddress | None = Field(default=None, description="The OpenID Connect provider.")
    oidc_client_id: str | None = Field(default=None, description="Afternote's client id at that provider.")
    oidc_client_secret: SecretStr | None = Field(default=None, description="Its secret, unless it is a public client.")
    oidc_scope: str = Field(default="openid profile email", description="The scopes to ask for.")
    oidc_groups_claim: str = Field(
        default="groups", description="The claim that lists groups or roles. A dot goes into an object."
    )
    oidc_reviewer_group: str = Field(default="afternote-reviewers", description="The group that may review links.")
    oidc_operator_group: str = Field(default="afternote-operators", description="The group that may use the console.")
    oidc_signer_claim: str = Field(
        default="preferred_username", description="The claim that has the user's id as a note's signer."
    )

    @model_validator(mode="after")
    def _whole_oidc(self) -> Self:
        if self.oidc_issuer and not (self.oidc_client_id and self.public_url):
            raise ValueError("oidc_issuer needs oidc_client_id and public_url")
        if "openid" not in self.oidc_scope.split():
            raise ValueError("oidc_scope must include openid")
        return self

    @property
    def has_local_users(self) -> bool:
        return bool(self.console_users) or any(each.password for each in self.reviewers.values())

    @property
    def has_logins(self) -> bool:
        return self.has_local_users or bool(self.oidc_issuer)

    def public_address(self, page: str) -> str:
        return f"{(self.public_url or '').rstrip('/')}/{page}"

    def signer_ids(self, user: str) -> tuple[str, ...]:
        entry = self.reviewers.get(user.lower())
        return entry.signer_ids if entry and entry.signer_ids else (user,)
