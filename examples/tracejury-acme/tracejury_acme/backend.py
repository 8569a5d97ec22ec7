import httpx

import tracejury as tj


class AcmeConfig(tj.ModelConfig):
    unversioned_keys = frozenset({"url"})
    url: str
    temperature: float | None = None


class AcmeModel(tj.Model):
    config: AcmeConfig

    async def ask(self, request: tj.Request) -> tj.Reply:
        body = self.config.model_dump(include={"model", "temperature"})
        body |= {"max_tokens": request.max_tokens or self.config.max_tokens, "seed": request.seed}
        body |= {"messages": request.messages, "tools": request.tools, "schema": request.schema}
        try:
            async with httpx.AsyncClient(timeout=600) as client:
                response = await client.post(self.config.url, json=body)
            said = response.raise_for_status().json()
            return tj.Reply(text=said["text"], input_tokens=said["in"], output_tokens=said["out"])
        except (httpx.HTTPError, ValueError, KeyError) as error:
            return tj.Reply(failure="request_failed", text=repr(error))


ACME = tj.Backend(
    config=AcmeConfig,
    open=lambda name, config, workspace: AcmeModel(name, config),
    costs_money=True,
)
