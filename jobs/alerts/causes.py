"""Why a message was not sent. Apprise logs the same "Connection error" for every cause."""

import smtplib
import ssl


def cause_of(error: BaseException) -> str:
    """In the words of the server or the system. They may quote a part of the address."""
    match error:
        case smtplib.SMTPRecipientsRefused(recipients=recipients):
            return " ".join({_answer(*reply) for reply in recipients.values()})
        case smtplib.SMTPResponseException(smtp_code=code, smtp_error=words):
            return _answer(code, words)
        case ssl.SSLCertVerificationError(verify_message=words):
            return f"The server's certificate was refused: {words}"
        case ssl.SSLError(reason="WRONG_VERSION_NUMBER"):
            return "The server does not speak TLS from the start on that port"
        case TimeoutError():
            return "The server did not answer in time"
        case OSError(strerror=str(words)):
            return words
    if inner := error.__cause__ or error.__context__:
        return cause_of(inner)
    return str(error) if isinstance(error, smtplib.SMTPException) else ""


def _answer(code: int, words: bytes | str) -> str:
    text = words if isinstance(words, str) else words.decode(errors="replace")
    return f"The mail server answered {code} {text}"
