from flask import request


def main():
    return "ok" if request.method else ""
