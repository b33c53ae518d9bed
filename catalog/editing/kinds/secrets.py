"""Write-only secrets in documents."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator
from yarl import URL

from catalog.editing.kinds.base import Author
from catalog.formats.specs import Spec, shaped
from connectors.models import Credentialed
from foundation.text.jsontext import JSON

Secret = Annotated[str, Field(max_length=8000), AfterValidator(str.strip), shaped(r"[^\x00-\x1f\x7f]+", "use one line")]


class SecretSpec(Spec):
    """`secret` is write-only. With neither key, the stored credential stays as long as the origin does."""

    secret: Secret | None = Field(default=None, exclude=True, repr=False)
    secret_env: Annotated[str, shaped(r"[A-Za-z_]\w{0,99}", "this is not a variable name")] | None = Field(
        default=None, exclude=True
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.secret and self.secret_env:
            raise ValueError("give secret or secret_env, not both")
        return self


def store_secret(row: Credentialed, spec: SecretSpec, by: Author, *, keep: bool) -> None:
    if spec.secret_env:
        by.require_operator("secret_env")
    if spec.secret or spec.secret_env or not keep:
        row.secret, row.secret_env = spec.secret, spec.secret_env or ""


def without_variable(holder: JSON) -> JSON:
    return {key: value for key, value in holder.items() if key != "secret_env"}


def same_origin(old: str, new: str) -> bool:
    return bool(old and new) and URL(old).origin() == URL(new).origin()
