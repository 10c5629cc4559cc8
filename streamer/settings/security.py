"""The settings for a cluster that wants TLS or a login."""

import logging
import ssl
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn, Self

from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings

from streamer.errors import UserError

# At DEBUG these log their options and the bytes of a login.
_LOGGERS_OF_SECRETS = ("kafka", "aiokafka.conn")


class SecuritySettings(BaseSettings):
    """How to connect and log in to Kafka."""

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT",
        description="How to connect to Kafka: `PLAINTEXT`, `SSL`, `SASL_SSL` or `SASL_PLAINTEXT`.",
    )

    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        "PLAIN",
        description="How to log in: `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or `OAUTHBEARER`.",
    )
    sasl_username: str | None = Field(None, description="The login's name, or an API key.")
    sasl_password: SecretStr | None = Field(
        None, description="The login's password, or the API key's secret."
    )
    sasl_token_provider: str | None = Field(
        None, description="The function that gives OAUTHBEARER tokens, as `module:function`."
    )

    ssl_ca_file: Path | None = Field(
        None, description="A PEM file of the CAs to trust; by default the system's are trusted."
    )
    ssl_cert_file: Path | None = Field(
        None,
        description="The client's PEM certificate for mutual TLS, which may also hold its key.",
    )
    ssl_key_file: Path | None = Field(None, description="The client's PEM key for mutual TLS.")
    ssl_key_password: SecretStr | None = Field(
        None, description="The password that unlocks the client's key."
    )
    ssl_check_hostname: bool = Field(
        True,
        description="Whether the broker's certificate must name its host; `false` accepts a "
        "trusted certificate of any host.",
    )

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _upper(cls, name: Any) -> Any:
        return name.upper() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _fit_the_protocol(self) -> Self:
        """Refuse a setting that the protocol would ignore: its user believes the link safe."""
        for name, field in SecuritySettings.model_fields.items():
            if getattr(self, name) == field.default:
                continue
            if name.startswith("ssl_") and not self.uses_tls:
                raise ValueError(f"SIN_{name.upper()} needs SIN_SECURITY_PROTOCOL=SSL or SASL_SSL")
            if name.startswith("sasl_") and not self.uses_sasl:
                raise ValueError(
                    f"SIN_{name.upper()} needs SIN_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT"
                )
        if (self.sasl_mechanism == "OAUTHBEARER") != bool(self.sasl_token_provider):
            raise ValueError(
                "SIN_SASL_MECHANISM=OAUTHBEARER and SIN_SASL_TOKEN_PROVIDER go together"
            )
        if self.sasl_token_provider and (self.sasl_username or self.sasl_password):
            raise ValueError("OAUTHBEARER takes no SIN_SASL_USERNAME or SIN_SASL_PASSWORD")
        if (
            self.uses_sasl
            and not self.sasl_token_provider
            and not (self.sasl_username and self.sasl_password)
        ):
            raise ValueError(
                f"SIN_SECURITY_PROTOCOL={self.security_protocol} needs SIN_SASL_USERNAME and "
                "SIN_SASL_PASSWORD"
            )
        if (self.ssl_key_file or self.ssl_key_password) and not self.ssl_cert_file:
            raise ValueError("a client's key needs its certificate: set SIN_SSL_CERT_FILE")
        return self

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def security_options(self) -> dict[str, Any]:
        """Return the connection options for kafka-python or aiokafka.

        This also turns down their loggers, which at DEBUG would show the password.
        """
        options: dict[str, Any] = {"security_protocol": self.security_protocol}
        if self.uses_tls:
            options["ssl_context"] = self.ssl_context
        if self.sasl_password:
            options["sasl_plain_username"] = self.sasl_username
            options["sasl_plain_password"] = self.sasl_password.get_secret_value()
        if self.uses_sasl:
            options["sasl_mechanism"] = self.sasl_mechanism
            for logger in map(logging.getLogger, _LOGGERS_OF_SECRETS):
                if logger.isEnabledFor(logging.DEBUG):
                    logger.setLevel(logging.INFO)
        return options

    @cached_property
    def ssl_context(self) -> ssl.SSLContext:
        """The TLS context, made on first use so that offline commands do not need its files."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.ssl_check_hostname
        if ca := self._readable_file("ssl_ca_file"):
            try:
                context.load_verify_locations(ca)
            except ssl.SSLError:
                raise UserError(f"SIN_SSL_CA_FILE: {ca} holds no certificate: use PEM") from None
        else:
            context.load_default_certs()
        if certificate := self._readable_file("ssl_cert_file"):
            self._load_client_certificate(context, certificate, self._readable_file("ssl_key_file"))
        return context

    def _readable_file(self, name: str) -> Path | None:
        if not (path := getattr(self, name)):
            return None
        if "-----BEGIN" in str(path):  # perhaps a key, which must not be shown
            raise UserError(f"SIN_{name.upper()} holds PEM text: save it, and name the file")
        try:
            path.expanduser().open("rb").close()
        except OSError as error:
            raise UserError(f"SIN_{name.upper()}: cannot read {path}: {error.strerror}") from None
        return path.expanduser()

    def _load_client_certificate(
        self, context: ssl.SSLContext, certificate: Path, key: Path | None
    ) -> None:
        def no_password() -> NoReturn:  # OpenSSL would ask on the terminal
            raise UserError(f"the key in {key or certificate} is locked: set SIN_SSL_KEY_PASSWORD")

        password = self.ssl_key_password
        try:
            context.load_cert_chain(
                certificate, key, password.get_secret_value() if password else no_password
            )
        except ssl.SSLError as error:
            if error.reason == "KEY_VALUES_MISMATCH":
                remedy = "the key is another certificate's: correct SIN_SSL_KEY_FILE"
            else:
                remedy = "SIN_SSL_CERT_FILE and SIN_SSL_KEY_FILE must be a PEM certificate and key"
                remedy += ", and SIN_SSL_KEY_PASSWORD must unlock the key" if password else ""
            raise UserError(f"cannot use the client certificate {certificate}: {remedy}") from None
