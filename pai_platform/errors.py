"""Refusals. A class's name is the `code` that OpenPAI's clients see beside the `message`."""

from http import HTTPStatus
from typing import Self

from pai_formats.problems import Problem


class ApiError(Exception):
    status = HTTPStatus.INTERNAL_SERVER_ERROR

    def __init__(self, message: str, problems: tuple[Problem, ...] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.problems = problems

    @property
    def code(self) -> str:
        return type(self).__name__

    def as_bad_request(self) -> Self:
        """For the few routes where OpenPAI answers a missing thing with 400."""
        self.status = HTTPStatus.BAD_REQUEST
        return self


class UnknownError(ApiError): ...


class InvalidParametersError(ApiError):
    status = HTTPStatus.BAD_REQUEST


class InvalidProtocolError(ApiError):
    status = HTTPStatus.BAD_REQUEST


class IncorrectPasswordError(ApiError):
    status = HTTPStatus.BAD_REQUEST


class NoEnoughQuotaError(ApiError):
    """The job could not be placed even on an idle cluster."""

    status = HTTPStatus.BAD_REQUEST


class UnauthorizedUserError(ApiError):
    status = HTTPStatus.UNAUTHORIZED


class ForbiddenUserError(ApiError):
    status = HTTPStatus.FORBIDDEN


class RemoveAdminError(ApiError):
    status = HTTPStatus.FORBIDDEN


class ReadOnlyVcError(ApiError):
    status = HTTPStatus.FORBIDDEN


class RemoveRunningVcError(ApiError):
    status = HTTPStatus.FORBIDDEN


class NotFoundError(ApiError):
    status = HTTPStatus.NOT_FOUND


class NoApiError(NotFoundError): ...


class NoCheckpointError(NotFoundError): ...


class NoCodeError(NotFoundError): ...


class NoExperimentError(NotFoundError): ...


class NoFileError(NotFoundError): ...


class NoGroupError(NotFoundError): ...


class NoJobError(NotFoundError): ...


class NoJobSshInfoError(NotFoundError): ...


class NoServiceError(NotFoundError): ...


class NoStorageError(NotFoundError): ...


class NoTagError(NotFoundError): ...


class NoTaskError(NotFoundError): ...


class NoTaskLogError(NotFoundError): ...


class NoTokenError(NotFoundError): ...


class NoTrialError(NotFoundError): ...


class NoUserError(NotFoundError): ...


class NoVirtualClusterError(NotFoundError): ...


class ConflictError(ApiError):
    status = HTTPStatus.CONFLICT


class ConflictCheckpointError(ConflictError): ...


class ConflictExperimentError(ConflictError): ...


class ConflictFileError(ConflictError): ...


class ConflictGroupError(ConflictError): ...


class ConflictJobError(ConflictError):
    """The name is taken, or the job is in the wrong state for what was asked."""


class ConflictUserError(ConflictError): ...


class ConflictVcError(ConflictError): ...


class PayloadTooLargeError(ApiError):
    status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class QuotaExceededError(ApiError):
    status = HTTPStatus.FORBIDDEN


class TooManyRequestsError(ApiError):
    status = HTTPStatus.TOO_MANY_REQUESTS

    def __init__(self, message: str, retry_after_seconds: int) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class UnavailableError(ApiError):
    """Something that the server depends on is away. The same request may work later."""

    status = HTTPStatus.SERVICE_UNAVAILABLE
